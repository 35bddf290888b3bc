// An app as it would be written for LangSmith. Only LANGSMITH_ENDPOINT points it at chidu.
import { Client } from "langsmith";
import { traceable } from "langsmith/traceable";
import { read, retrieve } from "./bot.js";

export const client = new Client();

const search = traceable(
  async (query) => retrieve(query).map(({ id, text }) => ({ page_content: text, metadata: { id } })),
  { name: "retrieve", run_type: "retriever", client },
);

export const answer = traceable(
  async ({ question }) => {
    const documents = await search(question);
    return { answer: read(documents.map((document) => ({ text: document.page_content }))) };
  },
  { name: "answer", client },
);

if (process.argv[2]) {
  console.log((await answer({ question: process.argv[2] })).answer);
  await client.awaitPendingTraceBatches();
}
