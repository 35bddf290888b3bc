"""Sends one trace of the bot to the server at the given URL."""

import sys

import bot

import chidu

chidu.configure_tracing(project="shop", server=sys.argv[1])
chidu.trace(bot.answer)("保修多久？")
assert chidu.flush(120)
