// Pages come whole from the server. This sends forms, refreshes parts of a page, and listens to the keyboard.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const root = document.documentElement;
const TYPING_PAUSE_MS = 250;
const LIVE_PAUSE_MS = 2000;

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

function dress() {
  const style = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  for (const time of all("time")) {
    const moment = new Date(time.dateTime);
    const year = moment.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    time.textContent = moment.toLocaleString(root.lang, { year, ...style });
  }
  for (const place of all("[data-origin]")) place.textContent = location.origin;
  for (const warning of all("[data-if-unencrypted]")) warning.hidden = isSecureContext;
  allowComparing();
}

// Refreshing

let latestRefresh = 0;

async function refresh(address = location.href) {
  const turn = ++latestRefresh;
  const reply = await fetch(address, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (turn !== latestRefresh) return;
  if (reply.redirected) return location.assign(reply.url);
  if (reply.ok && all("[data-swap]", page).length !== all("[data-swap]").length) return location.assign(address);
  const ticked = all("[data-tick]:checked").map((box) => box.value);
  const focused = document.activeElement.closest("[data-swap] a")?.getAttribute("href");
  for (const part of all("[data-swap]", page)) document.getElementById(part.id)?.replaceWith(part);
  for (const box of all("[data-tick]")) box.checked = ticked.includes(box.value);
  all("[data-swap] a").find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  dress();
}

async function followProgress() {
  const started = performance.now();
  if (!document.hidden && document.querySelector("[data-live]") && getSelection().isCollapsed) {
    await refresh().catch(() => {}); // The next round tries again.
  }
  setTimeout(followProgress, Math.max(LIVE_PAUSE_MS, 4 * (performance.now() - started)));
}

// Filters

let typing;

function filter(form) {
  clearTimeout(typing);
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}${chosen.size ? "?" : ""}${chosen}`);
  refresh().catch(() => complain(form, document.body.dataset.offline));
}

for (const type of ["input", "compositionend"]) {
  on(type, "[data-filter]", (form, event) => {
    clearTimeout(typing);
    if (event.isComposing) return; // Pinyin that is still being typed is no query.
    typing = setTimeout(filter, event.target.matches("select") ? 0 : TYPING_PAUSE_MS, form);
  });
}
on("submit", "[data-filter]", (form, event) => {
  event.preventDefault();
  filter(form);
});

// A choice that changes the whole page loads it. A default is not sent, since it may not hold there.
on("change", "[data-go]", (form, { target }) => {
  const chosen = new URLSearchParams(new FormData(form));
  for (const it of all("[data-default]", form)) if (it !== target) chosen.delete(it.name);
  location.assign(`${location.pathname}?${chosen}`);
});
addEventListener("pageshow", () => all("[data-go]").forEach((form) => form.reset())); // Back shows the earlier choice.

// Saving. A refusal is shown in the form, so nothing that was typed is lost.
// Forms have autocomplete off, or going Back would put old values into a page that is based on newer ones.

function complain(form, message) {
  form.querySelector(".refusal")?.remove();
  if (!message) return;
  const alert = Object.assign(document.createElement("p"), { className: "refusal", role: "alert", textContent: message });
  form.append(alert);
  alert.scrollIntoView({ block: "nearest" });
}

function bodyOf(form, submitter) {
  const fields = new FormData(form, submitter);
  if (form.dataset.preview) {
    const chosen = all("[data-column]", form).filter((it) => it.value).map((it) => [it.value, it.dataset.column]);
    fields.set("columns", JSON.stringify(chosen));
    return fields;
  }
  const object = {};
  for (const [name, value] of fields) {
    if (name.endsWith("[]")) (object[name.slice(0, -2)] ??= []).push(value);
    else if (name.startsWith("columns.")) (object.columns ??= Object.create(null))[JSON.parse(name.slice("columns.".length))] = value;
    else object[name] = value;
  }
  return new Blob([JSON.stringify(object)], { type: "application/json" });
}

async function refusalIn(reply) {
  if (reply.headers.has("WWW-Authenticate")) return document.body.dataset.loggedOut;
  if (reply.status === 413) return document.body.dataset.tooLarge; // A proxy says this in HTML.
  return (await reply.json()).detail;
}

async function post(form, address, submitter) {
  const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };
  try {
    const reply = await fetch(address, { method: "POST", headers, body: bodyOf(form, submitter) });
    complain(form, reply.ok ? "" : await refusalIn(reply));
    return reply.ok ? reply : null;
  } catch {
    complain(form, document.body.dataset.offline);
    return null;
  }
}

on("submit", "form[method=post]", async (form, event) => {
  event.preventDefault();
  const question = event.submitter?.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  const answer = await (await post(form, form.getAttribute("action"), event.submitter))?.json();
  if (answer?.location) return location.assign(answer.location); // It stays busy, so a held key saves only once.
  form.ariaBusy = null;
  if (answer?.outcome) {
    const outcome = document.getElementById("outcome");
    outcome.replaceChildren(...new DOMParser().parseFromString(answer.outcome, "text/html").body.childNodes);
    outcome.scrollIntoView({ block: "nearest" });
  }
  if (answer?.secret) {
    const note = form.querySelector("[data-secret]");
    note.querySelector("code").textContent = answer.secret;
    note.hidden = false;
    form.reset();
    await refresh();
  }
});
// A page that chose what to show says so in its address, so that a reload shows the same.
for (const it of all("[data-address]")) history.replaceState(null, "", it.dataset.address);
addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

// Uploading

let latestPreview = 0;

// Otherwise a file that is mended and chosen again would not count as a change.
on("click", "[data-preview] [type=file]", (input) => {
  input.value = "";
  document.getElementById("preview").replaceChildren();
});

on("change", "[data-preview]", async (form, { target }) => {
  const preview = document.getElementById("preview");
  // The tick was for the edits that were shown, and another choice may bring up others.
  if (form.elements.undo_edits && !target.matches("[name=undo_edits], [name=page]")) form.elements.undo_edits.checked = false;
  if (target.matches("[type=file], [name=sheet], [name=encoding]")) preview.replaceChildren();
  for (const other of all("[data-column]", form)) {
    if (target.dataset.column !== undefined && other !== target && other.value === target.value) other.value = "";
  }
  if (!form.elements.file.files.length) return;
  const turn = ++latestPreview;
  form.ariaBusy = "true";
  const drawn = await (await post(form, form.dataset.preview))?.text();
  if (turn !== latestPreview) return;
  preview.replaceChildren(...new DOMParser().parseFromString(drawn ?? "", "text/html").body.childNodes);
  all("select, input", preview).find((it) => it.name === target.name && it.dataset.column === target.dataset.column)?.focus();
  form.ariaBusy = null;
});

// Choosing runs

function allowComparing() {
  const button = document.querySelector("[data-compare]");
  if (button) button.disabled = all("[data-tick]:checked").length < 2;
}
on("change", "[data-tick]", allowComparing);
addEventListener("pageshow", () => setTimeout(allowComparing)); // Going back restores the ticks without an event.
on("click", "[data-compare]", () => {
  const names = all("[data-tick]:checked").sort((a, b) => a.dataset.started - b.dataset.started).map((it) => it.value);
  if (names.length > 2) location.assign(`/leaderboard?${new URLSearchParams(names.map((it) => ["run", it]))}`);
  else location.assign(`/compare?${new URLSearchParams({ baseline: names[0], candidate: names[1] })}`);
});

// Small controls

const remember = (name, value) => (document.cookie = `${name}=${value}; path=/; max-age=31536000; samesite=lax`);

on("click", "[data-language]", (button) => {
  const isTypedIn = (field) => field.value !== field.defaultValue;
  if (all("form[method=post] textarea").some(isTypedIn) && !confirm(button.dataset.confirm)) return;
  remember("chidu_lang", button.dataset.language);
  const address = new URL(location);
  address.searchParams.delete("lang");
  history.replaceState(null, "", address);
  location.reload();
});
on("click", "[data-switch-theme]", () => {
  const isDark = root.dataset.theme === "auto" ? matchMedia("(prefers-color-scheme: dark)").matches : root.dataset.theme === "dark";
  remember("chidu_theme", (root.dataset.theme = isDark ? "light" : "dark"));
});
on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-copy-from]", (button) => {
  const field = document.getElementById(button.dataset.copyTo);
  field.value = document.getElementById(button.dataset.copyFrom).textContent;
  field.focus();
});
on("mouseover", "main", (main, { target }) => {
  const pointed = target.closest("[data-claims]")?.dataset.claims.split(" ") ?? [];
  for (const it of all("[data-claims]")) {
    it.classList.toggle("pointed", it.dataset.claims.split(" ").some((claim) => pointed.includes(claim)));
  }
});

// Coming back to a list, by a link or by Back, puts the focus on the row that was opened.

on("click", "[data-row][id] a", (link) => history.replaceState({ row: link.closest("[data-row]").id }, ""));
addEventListener("pageshow", () => {
  const row = document.getElementById(history.state?.row ?? location.hash.slice(1));
  if (!row?.matches("[data-row]")) return;
  row.querySelector("a")?.focus({ preventScroll: true });
  if (!history.state?.row) row.scrollIntoView({ block: "center" });
});

// The keyboard

let prefix = "";

function step(by) {
  const rows = all("[data-row]");
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  const row = rows[current < 0 ? 0 : current + by];
  row?.querySelector("a, summary")?.focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing || event.altKey || !key) return;
  if (event.ctrlKey || event.metaKey) {
    if (key === "Enter") target.form?.querySelector("button.primary")?.click();
    return;
  }
  if (target.matches("textarea, select, input:not([type=checkbox])")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (document.querySelector("dialog[open]")) return;
  const keys = prefix + key;
  prefix = keys === "g" ? "g " : "";
  const control = all("[data-key]").find((it) => it.dataset.key === keys);
  if (keys === "j" || keys === "k") step(keys === "j" ? 1 : -1);
  else if (keys === "x") target.closest("[data-row]")?.querySelector("[data-tick]")?.click();
  else if (control && !event.repeat) control.matches("input") ? control.focus() : control.click();
  else return;
  event.preventDefault();
});

dress();
document.querySelector("#results [role=alert], table:not(.matrix) tr[aria-current]")?.scrollIntoView({ block: "center" });
for (const part of all("[data-stale]")) refresh(part.dataset.stale).catch(() => {}); // It stays dimmed.
setTimeout(followProgress, LIVE_PAUSE_MS);
