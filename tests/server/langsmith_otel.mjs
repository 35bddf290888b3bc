// LangSmith's npm package in OpenTelemetry mode, with the packages of the Node example.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../examples/node/", import.meta.url));
const { DEFAULT_LANGSMITH_SPAN_PROCESSOR: spans } = require("langsmith/experimental/otel/setup").initializeOTEL();
const { Client } = require("langsmith");
const { evaluate } = require("langsmith/evaluation");
const { getCurrentRunTree, traceable } = require("langsmith/traceable");

const client = new Client();
const all = async (items) => {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
};
const flush = async () => {
  await client.awaitPendingTraceBatches();
  await spans.forceFlush();
};

let id;
const search = traceable(async (query) => [{ page_content: "保修两年。" }], { name: "search", run_type: "retriever" });
const usage_metadata = { input_tokens: 21, output_tokens: 3, total_tokens: 24 };
const model = traceable(async (prompt) => ({ text: "两年", usage_metadata }), { name: "model", run_type: "llm" });
const bot = async (question) => {
  id = getCurrentRunTree().id;
  await search(question);
  return (await model(question)).text;
};
await traceable(bot, { client, project_name: "shop", tags: ["live", "zh"], metadata: { tier: 2 } })("保修多久？");
await flush();
const project = await client.readProject({ projectName: "shop" });
await client.createFeedback(id, "stars", { score: 4, sessionId: project.id });

const dataset = await client.createDataset("faq");
await client.createExamples(
  ["A", "B"].map((answer) => ({ dataset_id: dataset.id, inputs: { question: "Q1" }, outputs: { answer } })),
);
const exact = ({ outputs, referenceOutputs }) => ({ key: "exact", score: outputs.answer === referenceOutputs.answer });
await evaluate(async () => ({ answer: "A" }), { client, data: "faq", evaluators: [exact] });
await flush();

const run = await client.runs.retrieve(id, { project_id: project.id, selects: ["TOTAL_TOKENS", "FEEDBACK_STATS"] });
const models = await all(await client.runs.query({ project_ids: [project.id], run_type: "LLM", selects: ["NAME"] }));
const { as_of } = await client.readDatasetVersion({ datasetId: dataset.id, tag: "latest" });
const examples = await all(client.listExamples({ datasetId: dataset.id, asOf: new Date(as_of) }));
console.log(
  JSON.stringify({
    tokens: run.total_tokens,
    stars: run.feedback_stats.stars.avg,
    models: models.map((it) => it.name),
    examples: examples.length,
  }),
);
