// OTEL_EXPORTER_OTLP_ENDPOINT defaults to http://localhost:4318, where `chidu serve` listens.
import { trace } from "@opentelemetry/api";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { read, retrieve } from "./bot.js";

const format = process.env.OTEL_EXPORTER_OTLP_PROTOCOL === "http/json" ? "http" : "proto";
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${format}`);
export const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "help-desk" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();

// The attribute names are OpenInference's.
function step(name, kind, input, work) {
  const attributes = { "openinference.span.kind": kind, "input.value": input };
  return trace.getTracer("help-desk").startActiveSpan(name, { attributes }, (span) => {
    try {
      return work(span);
    } finally {
      span.end();
    }
  });
}

export function answer(question) {
  return step("answer", "CHAIN", question, (root) => {
    const pages = step("retrieve", "RETRIEVER", question, (span) => {
      const found = retrieve(question);
      found.forEach((page, rank) => {
        span.setAttribute(`retrieval.documents.${rank}.document.id`, page.id);
        span.setAttribute(`retrieval.documents.${rank}.document.content`, page.text);
        span.setAttribute(`retrieval.documents.${rank}.document.score`, page.score);
      });
      return found;
    });
    const text = read(pages);
    root.setAttribute("output.value", text);
    return { answer: text, contexts: pages };
  });
}

if (process.argv[2]) {
  console.log(answer(process.argv[2]).answer);
  await provider.shutdown();
}
