// POST /ask takes {"question": "…"} and gives {"answer": "…", "contexts": [{"id", "text", "score"}]}.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { context, propagation } from "@opentelemetry/api";
import { answer, provider } from "./with-opentelemetry.js";

async function reply(request) {
  if (request.method !== "POST" || request.url !== "/ask") return [404, { error: "Use POST /ask." }];
  const body = await json(request).catch(() => null);
  if (typeof body?.question !== "string") return [400, { error: 'Send {"question": "…"}.' }];
  // The caller's traceparent header becomes the parent of this request's spans.
  const caller = propagation.extract(context.active(), request.headers);
  return [200, context.with(caller, () => answer(body.question))];
}

const server = createServer(async (request, response) => {
  const [status, body] = await reply(request);
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
});
server.listen(process.env.PORT ?? 8000, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/ask`));

// Spans are sent in batches, so the last ones go out on the way down.
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => provider.shutdown().finally(() => process.exit()));
}
