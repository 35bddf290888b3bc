"""The bot as a LangChain runnable, traced and scored by the handler."""

from chidu.langchain import EvaluatorCallbackHandler  # isort: skip - without the extra, it has to be the one to fail

import bot
from langchain_core.runnables import RunnableLambda

handler = EvaluatorCallbackHandler(["faithfulness"], judge="rules")
RunnableLambda(bot.answer).invoke("保修多久？", {"callbacks": [handler]})
assert handler.wait_for_futures(timeout=120)
