import { evaluate } from "langsmith/evaluation";
import { answer, client } from "./with-langsmith.js";

const datasetName = "help-desk";
if (!(await client.hasDataset({ datasetName }))) {
  const dataset = await client.createDataset(datasetName);
  const examples = { "How long is the warranty?": "two years", "退货的运费谁出？": "我们承担" };
  await client.createExamples(
    Object.entries(examples).map(([question, answer]) => ({
      inputs: { question },
      outputs: { answer },
      dataset_id: dataset.id,
    })),
  );
}

await evaluate((inputs) => answer(inputs), {
  data: datasetName,
  experimentPrefix: "node",
  evaluators: [({ outputs, referenceOutputs }) => ({ key: "contains", score: outputs.answer.includes(referenceOutputs.answer) })],
  client,
});
await client.awaitPendingTraceBatches();
