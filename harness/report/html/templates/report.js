"use strict";
// Text from a run reaches the page through textContent, or through templates that were escaped when written.
const PAGE = 30;
const STALE_DAYS = 2;
const byId = (id) => document.getElementById(id);

function showTime() {
  const time = document.querySelector("time");
  const date = new Date(time.dateTime);
  if (isNaN(date)) return;
  time.textContent = date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const days = Math.floor((Date.now() - date) / 864e5);
  if ("newest" in time.dataset && days >= STALE_DAYS) {
    add(byId("notices"), "li", `The newest run started ${days} days ago.`);
  }
}

function add(parent, tag, text, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard API.
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function readResults() {
  const { strings, rows } = JSON.parse(byId("data").textContent);
  return rows.map(([position, cause, ...texts]) => {
    const [label, family, target, outcome, tags, message] = texts.map((number) => strings[number]);
    return { position, cause: String(cause), label, family, target, outcome, tags, message };
  });
}

function rowFor(result) {
  const row = byId("row").content.firstElementChild.cloneNode(true);
  const tags = result.tags.split(" ").filter((tag) => tag && tag !== "still");
  const red = tags.includes("unexpected");
  row.className = red ? "bad" : result.outcome === "pass" ? "good" : "mixed";
  row.querySelector(".outcome").textContent = `${red ? "✕" : result.outcome === "pass" ? "✓" : "○"} ${result.outcome}`;
  row.querySelector(".label").textContent = result.label;
  row.querySelector(".message").textContent = result.message;
  const where = row.querySelector(".where");
  add(where, "span", result.target);
  for (const tag of tags) if (tag !== "unexpected") add(where, "span", tag, `tag ${tag}`);
  const detail = byId(`detail-${result.position}`) ?? byId("no-detail");
  row.addEventListener("toggle", () => row.append(detail.content.cloneNode(true)), { once: true });
  return row;
}

function listResults() {
  const results = readResults();
  const form = byId("filters");
  const fields = [...form.elements].filter((field) => field.name);
  let matching = [];

  function showMore() {
    const shown = byId("rows").childElementCount;
    byId("rows").append(...matching.slice(shown, shown + (shown ? 5 * PAGE : PAGE)).map(rowFor));
    byId("more").hidden = byId("rows").childElementCount === matching.length;
  }

  function filter() {
    const wanted = Object.fromEntries(new FormData(form));
    const exact = ["outcome", "target", "family", "cause"].filter((name) => wanted[name]);
    const words = wanted.search.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (result) => (result.text ??= `${result.label} ${result.message} ${result.target}`.toLowerCase());
    const found = results.filter(
      (result) => exact.every((name) => result[name] === wanted[name]) && words.every((w) => text(result).includes(w)),
    );
    matching = found.filter((result) => result.tags.includes(wanted.show));
    const scope = wanted.title || wanted.family;
    const others = words.length && found.length - matching.length;
    byId("count").textContent =
      `${matching.length.toLocaleString("en")} of ${results.length.toLocaleString("en")} results` +
      (scope ? `, in ${scope}` : "") +
      (others ? `. ${others.toLocaleString("en")} more match with another verdict.` : "");
    byId("rows").replaceChildren();
    showMore();
  }

  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("more").addEventListener("click", showMore);
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-filter]");
    if (!button) return;
    for (const field of fields) field.value = button.dataset[field.name] ?? "";
    filter();
    if (form.contains(button)) return;
    if (button.dataset.cause) byId("rows").firstElementChild?.toggleAttribute("open");
    byId("results").focus({ preventScroll: true });
    byId("results").scrollIntoView();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
    event.preventDefault();
    form.elements.search.focus();
  });
  filter();
}

showTime();
document.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copy(target));
if (byId("data")) listResults();
