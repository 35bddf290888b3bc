"""Read questions, answers, chunks and tool calls from whatever an app or its trace gives. No I/O."""
