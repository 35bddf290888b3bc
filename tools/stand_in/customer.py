"""A simulated user who follows fixed rules: state the goal, answer each question with the next fact, then stop."""

import re

_REFUSAL = re.compile(r"cannot|can't|无法|不能", re.IGNORECASE)


def reply_to(prompt: str) -> dict:
    goal, facts, said, heard = (
        re.findall(rf"<{tag}>(.*?)</{tag}>", prompt, re.DOTALL) for tag in ("goal", "fact", "you", "assistant")
    )
    if not said:
        return {"move": "speak", "message": goal[0]}
    if heard and heard[-1].rstrip().endswith(("?", "？")):
        return {"move": "speak", "message": next((it for it in facts if it not in said), "Yes.")}
    return {"move": "gave_up" if not heard or _REFUSAL.search(heard[-1]) else "goal_met", "message": ""}
