// A help desk bot with no model: it answers with the first sentence of the page that best fits the question.
const PAGES = [
  { id: "warranty", text: "The warranty lasts two years. It does not cover filters." },
  { id: "returns", text: "Returns are accepted within 15 days. We pay the shipping." },
  { id: "保修", text: "整机保修两年。滤网不在保修范围内。" },
  { id: "退货", text: "签收后 15 天内可以退货。运费由我们承担。" },
];

const terms = (text) => new Set(text.toLowerCase().match(/[a-z]{4,}|\p{Script=Han}/gu));

export function retrieve(question) {
  const asked = terms(question);
  return PAGES.map((page) => ({ ...page, score: [...terms(page.text)].filter((term) => asked.has(term)).length }))
    .filter((page) => page.score > 0)
    .sort((one, other) => other.score - one.score);
}

export function read(pages) {
  return pages[0]?.text.match(/^.*?[.。]/u)[0] ?? "Sorry, I could not find that in the documents.";
}
