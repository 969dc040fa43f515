"use strict";
// Text from a run reaches the page through textContent, or through templates that were escaped when written.
// The address holds the page's state, as in `#results?outcome=crash&case=LABEL&on=TARGET`. Every control changes the
// address and then draws from it, so a link, Reload and Back all give the same page.
const PAGE = 30;
const STALE_DAYS = 2;
const FILTERS = ["search", "show", "outcome", "target", "family", "cause"];
const byId = (id) => document.getElementById(id);
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const figure = (number) => number.toLocaleString("en");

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

function onClick(selector, handle) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest(selector);
    if (element) handle(element, event);
  });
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

// The address

function readAddress() {
  const [section, ...query] = location.hash.slice(1).split("?");
  const given = new URLSearchParams(query.join("?"));
  const filters = Object.fromEntries(FILTERS.map((name) => [name, given.get(name) ?? ""]));
  // With no filter in the address, a page that has unexpected results shows those.
  if (!FILTERS.some((name) => given.has(name))) filters.show = byId("filters").dataset.default;
  const targets = given.getAll("on");
  const open = given.getAll("case").map((label, at) => ({ label, target: targets[at] }));
  return { section, filters, open, nodes: given.get("nodes") ?? "" };
}

function go(changes, replace = false) {
  const { section, filters, open, nodes } = { ...readAddress(), ...changes };
  const query = new URLSearchParams(FILTERS.filter((name) => filters[name]).map((name) => [name, filters[name]]));
  if (!String(query)) query.set("show", "");
  for (const { label, target } of open) {
    query.append("case", label);
    query.append("on", target);
  }
  if (nodes) query.set("nodes", nodes);
  const hash = `#${section}?${query}`;
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
  draw();
}

function draw() {
  const state = readAddress();
  drawResults(state);
  document.body.dataset.shownNodes = state.nodes;
  for (const button of all("button[data-nodes]")) button.ariaPressed = button.dataset.nodes === state.nodes;
}

function scrollToAddress() {
  const { section } = readAddress();
  const place = (section === "results" && document.querySelector("#rows > [open]")) || (section && byId(section));
  if (!place) return;
  if (place.matches(".panel")) place.open = true;
  (place.matches("#rows > :first-child") ? byId("results") : place).scrollIntoView();
}

// The list of results

let results = [];
let matching = [];
let drawnFilters = "";
const rows = new Map();
const isSame = (one, other) => one.label === other.label && one.target === other.target;

function readResults() {
  const { strings, rows } = JSON.parse(byId("data").textContent);
  return rows.map(([position, ...texts]) => {
    const [label, family, target, outcome, tags, message, cause, bug, words] = texts.map((number) => strings[number]);
    return { position, label, family, target, outcome, tags, message, cause, bug, words };
  });
}

function find({ search, show, outcome, target, family, cause }) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (result) => (result.text ??= Object.values(result).slice(1).join(" ").toLowerCase());
  return results.filter(
    (result) =>
      result.tags.includes(show) &&
      (!outcome || result.outcome === outcome) &&
      (!target || result.target === target) &&
      (!family || result.family === family) &&
      (!cause || result.cause === cause || result.bug === cause) &&
      words.every((word) => text(result).includes(word)),
  );
}

// The filter that was just set wins over a verdict, a cause or an outcome that leaves it no result.
function withoutConflicts(filters, chosen) {
  const looser = { ...filters };
  for (const name of ["show", "cause", "outcome", null]) {
    if (find(looser).length) return looser;
    if (name && name !== chosen) looser[name] = "";
  }
  return filters;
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
  row.firstElementChild.addEventListener("click", (event) => {
    event.preventDefault();
    const others = readAddress().open.filter((each) => !isSame(each, result));
    go({ section: "results", open: row.open ? others : [...others, result] });
  });
  rows.set(result, row);
  return row;
}

function showMore(count) {
  const added = matching.filter((result) => !rows.has(result)).slice(0, count);
  byId("rows").append(...added.map(rowFor));
  byId("more").hidden = added.length < count || matching.every((result) => rows.has(result));
  return added;
}

function drawFilters(filters) {
  for (const field of all("#filters [name]")) {
    const value = filters[field.name];
    // An address may come from another night, which had a value that this one lacks.
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value));
    if (field.value !== value) field.value = value;
  }
  for (const chip of all(".chips [data-drop]")) {
    chip.hidden = !filters[chip.dataset.drop];
    chip.querySelector("b").textContent = filters[chip.dataset.drop];
  }
}

function drawResults({ filters, open }) {
  drawFilters(filters);
  if (drawnFilters !== JSON.stringify(filters)) {
    drawnFilters = JSON.stringify(filters);
    matching = find(filters);
    byId("count").textContent = `${figure(matching.length)} of ${figure(results.length)} results`;
    const others = filters.search && filters.show ? find({ ...filters, show: "" }).length - matching.length : 0;
    byId("others").hidden = !others;
    byId("others").textContent = `Show ${figure(others)} more with another verdict`;
    rows.clear();
    byId("rows").replaceChildren();
    showMore(PAGE);
  }
  const opened = open.map((each) => results.find((result) => isSame(each, result)));
  byId("absent").hidden = !opened.includes(undefined);
  for (const result of opened) if (result && !rows.has(result)) byId("rows").prepend(rowFor(result));
  for (const [result, row] of rows) {
    row.open = opened.includes(result);
    if (!row.open || row.childElementCount > 1) continue;
    row.append((byId(`detail-${result.position}`) ?? byId("no-detail")).content.cloneNode(true));
    showNode(row.querySelector(".graph tr.wrong") ?? row.querySelector(".graph tr.cpu"));
  }
}

function setFilters(changes, replace) {
  go({ section: "results", filters: { ...readAddress().filters, ...changes }, open: [] }, replace);
}

function listenToFilters() {
  const form = byId("filters");
  let isTyping = false; // One search is one step of the browser's history.
  form.addEventListener("input", ({ target: { name, value } }) => {
    setFilters(withoutConflicts({ ...readAddress().filters, [name]: value }, name), isTyping && name === "search");
    isTyping = name === "search";
  });
  form.addEventListener("focusout", () => (isTyping = false));
  addEventListener("popstate", () => (isTyping = false));
  form.addEventListener("submit", (event) => event.preventDefault());
  onClick("[data-drop]", (button) => {
    setFilters({ [button.dataset.drop]: "" });
    byId("results").focus({ preventScroll: true });
  });
  onClick("#more", () => rows.get(showMore(5 * PAGE)[0])?.firstElementChild.focus());
  onClick("[data-filter]", (button) => {
    const filters = Object.fromEntries(FILTERS.map((name) => [name, button.dataset[name] ?? ""]));
    const label = button.dataset.case;
    const open = label ? [{ label, target: filters.target }] : filters.cause ? find(filters).slice(0, 1) : [];
    go({ section: "results", filters, open });
    if (form.contains(button)) return;
    byId("results").focus({ preventScroll: true });
    byId("results").scrollIntoView();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
    event.preventDefault();
    form.elements.search.focus();
  });
}

// Graphs

function showNode(row) {
  const graph = row?.closest(".graph");
  if (graph) graph.scrollTop = row.offsetTop - graph.clientHeight / 2;
}

function chooseNode(row) {
  if (!row) return;
  if (!row.offsetParent) go({ nodes: "" });
  for (const other of all("tr.chosen")) other.classList.remove("chosen");
  row.classList.add("chosen");
  showNode(row);
  row.closest(".graph").focus();
}

function listenToModels() {
  const nodesOf = (element) => all("tr[data-row]", element.closest(".model"));
  onClick("[data-node]", (button) => chooseNode(nodesOf(button).find((row) => row.dataset.row === button.dataset.node)));
  onClick("[data-nodes-chart]", (chart, event) => {
    const [nodes, box] = [nodesOf(chart), chart.getBoundingClientRect()];
    // A large model has several nodes to a pixel, so a wrong one near the pointer is the one meant.
    const at = (pixels) => Math.max(0, Math.floor(((event.clientX + pixels - box.left) / box.width) * nodes.length));
    chooseNode(nodes.slice(at(-3), at(3) + 1).find((row) => row.matches(".wrong")) ?? nodes[at(0)]);
  });
  onClick("button[data-nodes]", (button) => go({ section: button.closest(".model").id, nodes: button.dataset.nodes }));
}

showTime();
onClick("[data-copy]", copy);
if (byId("data")) {
  results = readResults();
  listenToFilters();
  listenToModels();
  onClick(".panel > summary", ({ parentElement: panel }) => go({ section: (panel.open ? panel.parentElement : panel).id }));
  onClick("a[href^='#']", (link, event) => {
    event.preventDefault();
    go({ section: link.hash.slice(1) });
    scrollToAddress();
  });
  addEventListener("hashchange", () => {
    draw();
    scrollToAddress();
  });
  draw();
  scrollToAddress();
}
