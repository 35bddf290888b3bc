"""A bot for the model-written cases.csv. Two of its chunks are out of date."""

CHUNKS = {
    "保修多久？": "保修 12 个月。",
    "退货期限是几天？": "退货期限是 15 天。",
    "When does the shop open?": "The shop opens at 9 am.",
    "How much is delivery?": "Delivery is 5 dollars.",
}


def answer(question: str) -> dict[str, object]:
    chunk = CHUNKS.get(question, "The shop sells kettles.")
    return {"answer": chunk, "contexts": [{"text": chunk, "id": chunk[:12]}]}
