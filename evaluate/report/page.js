"use strict";

// The address holds the whole view, and `render` makes the page show it. Nothing else changes the page.
// #problem-12-2?show=wrong&page=3 is the second run's working of problem 12, over the third page of wrong answers.

const PAGE = 25;
const FILTERS = ["text", "run", "show", "against", "subject", "level", "order"];
const COMPARISONS = ["disagree", "won", "lost"];
const byId = (id) => document.getElementById(id);
// Only HTML that the report rendered and escaped is ever parsed.
const stored = (id) => byId(id)?.textContent;

const controls = byId("filters").elements;
const rows = document.querySelector("#list tbody");
const dialog = document.querySelector("dialog");
const problems = JSON.parse(stored("facts")).map((facts, index) => ({ ...facts, number: index + 1 }));
let view = null;
let matching = problems;
let typing = false;

// Filtering

/** Whether a run's try at a problem is of the kind that the `show` filter asks for. */
function shows(run, problem, { show, against }) {
  if (!COMPARISONS.includes(show)) return !show || run.outcome === show || run[show] === true;
  const others = against ? [problem.runs[against - 1]] : problem.runs;
  const gains = run.scored ? others.filter((other) => other?.scored).map((other) => run.score - other.score) : [];
  return gains.some((gain) => (gain > 0 && show !== "lost") || (gain < 0 && show !== "won"));
}

/** The numbers of the runs, from 1, whose try at the problem passes the filters. */
function matchingRuns(problem, wanted) {
  const { text, run: only, subject, level } = wanted;
  if ((subject && problem.subject !== subject) || (level && problem.level !== level)) return [];
  const words = text.toLowerCase().split(/\s+/);
  const passes = (run) =>
    shows(run, problem, wanted) && words.every((word) => problem.text.includes(word) || run.answer.includes(word));
  return problem.runs.flatMap((run, index) => (run && (!only || +only === index + 1) && passes(run) ? index + 1 : []));
}

function tokensOf(problem, { run }) {
  return (run ? [problem.runs[run - 1]] : problem.runs).reduce((sum, each) => sum + (each?.tokens ?? 0), 0);
}

function select(wanted) {
  const found = problems.filter((problem) => matchingRuns(problem, wanted).length);
  const sign = { tokens: -1, "fewest-tokens": 1 }[wanted.order];
  return sign ? found.sort((a, b) => sign * (tokensOf(a, wanted) - tokensOf(b, wanted))) : found;
}

// The address

function readAddress() {
  const [place, query] = location.hash.slice(1).split("?");
  const given = new URLSearchParams(query);
  const [, number, tab] = place.match(/^problem-(\d+)(?:-(\d+))?$/) ?? [];
  const read = { problem: problems[number - 1], tab: Number(tab), page: parseInt(given.get("page")) || 1 };
  for (const name of FILTERS) {
    const value = given.get(name) ?? "";
    const offered = name === "text" || [...(controls[name]?.options ?? [])].some((option) => option.value === value);
    read[name] = offered ? value : "";
  }
  return read;
}

function addressOf(changes) {
  const next = { ...view, ...changes };
  const query = new URLSearchParams(FILTERS.filter((name) => next[name]).map((name) => [name, next[name]]));
  if (next.page > 1) query.set("page", next.page);
  const place = next.problem ? `problem-${next.problem.number}-${next.tab}` : "";
  return `#${place}${String(query) && `?${query}`}`;
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", addressOf(changes));
  render();
}

/** The view of a problem in the preferred run, unless that run fails the filters and another passes. */
function opened(problem, preferred) {
  const passing = matchingRuns(problem, view);
  const tab = passing.includes(preferred) ? preferred : (passing[0] ?? problem.runs.findIndex(Boolean) + 1);
  return { problem, tab };
}

// Showing

function render() {
  const before = view;
  view = readAddress();
  matching = select(view);
  const place = matching.indexOf(view.problem);
  const pages = Math.ceil(matching.length / PAGE);
  view.page = place < 0 ? Math.max(1, Math.min(view.page, pages)) : Math.floor(place / PAGE) + 1;
  if (view.problem && !view.problem.runs[view.tab - 1]) Object.assign(view, opened(view.problem));
  for (const name of FILTERS) {
    if (controls[name] && controls[name].value !== view[name]) controls[name].value = view[name];
  }
  controls.against.hidden = !COMPARISONS.includes(view.show);
  renderList();
  if (view.problem) return renderProblem();
  dialog.close();
  if (before?.problem) (rows.querySelector(`[data-problem="${before.problem.number}"] a`) ?? controls.text).focus();
}

function renderList() {
  const first = (view.page - 1) * PAGE;
  const page = matching.slice(first, first + PAGE);
  rows.innerHTML = page.map((problem) => stored(`row-${problem.number}`)).join("");
  page.forEach((problem, index) => {
    rows.children[index].querySelector("a").href = addressOf(opened(problem));
    rows.children[index].querySelector(".tokens").textContent = tokensOf(problem, view).toLocaleString("en");
  });
  const order = { tokens: "descending", "fewest-tokens": "ascending" }[view.order] ?? "none";
  byId("sort").parentElement.setAttribute("aria-sort", order);
  byId("count").textContent = page.length
    ? `${first + 1} to ${first + page.length} of ${matching.length}`
    : "No problem matches.";
  enable(byId("earlier"), first > 0, byId("later"), first + PAGE < matching.length, byId("sort"));
}

function renderProblem() {
  const { problem, tab } = view;
  const hadFocus = byId("shown").contains(document.activeElement);
  byId("shown").innerHTML = stored(`posed-${problem.number}`) + stored(`working-${problem.number}-${tab}`);
  for (const link of dialog.querySelectorAll("[data-run]")) link.href = addressOf({ tab: link.dataset.run });
  const current = dialog.querySelector(`[data-run="${tab}"]`);
  current.setAttribute("aria-current", "true");
  enable(byId("previous"), neighbour(-1), byId("next"), neighbour(1), byId("close"));
  if (!dialog.open) dialog.showModal();
  else if (hadFocus) current.focus();
  dialog.scrollTop = 0;
}

/** Sets a pair of buttons. A disabled one would swallow the keyboard's focus, so it hands it on. */
function enable(back, canGoBack, forward, canGoForward, fallback) {
  const focused = [back, forward].find((button) => button === document.activeElement);
  back.disabled = !canGoBack;
  forward.disabled = !canGoForward;
  if (focused?.disabled) [back, forward, fallback].find((button) => !button.disabled).focus();
}

function neighbour(step) {
  return matching[matching.indexOf(view.problem) + step];
}

// Acting

function move(step) {
  if (neighbour(step)) go(opened(neighbour(step), view.tab), { replace: true });
}

function closeProblem() {
  if (view.problem) go({ problem: null });
}

function jumpTo(id) {
  byId(id)?.focus();
  byId(id)?.scrollIntoView();
}

const onClick = (element, action) => element.addEventListener("click", action);
const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

byId("filters").addEventListener("input", ({ target }) => {
  go({ [target.name]: target.value, page: 1 }, { replace: typing && target.name === "text" });
  typing = target.name === "text"; // A search is one step of the history, not one a letter.
});
controls.text.addEventListener("blur", () => (typing = false));
byId("filters").addEventListener("submit", (event) => event.preventDefault());
onClick(byId("sort"), () => go({ order: { "": "tokens", tokens: "fewest-tokens" }[view.order], page: 1 }));
onClick(byId("earlier"), () => go({ page: view.page - 1 }));
onClick(byId("later"), () => go({ page: view.page + 1 }));
onClick(byId("previous"), () => move(-1));
onClick(byId("next"), () => move(1));
onClick(byId("close"), closeProblem);
onClick(rows, (event) => {
  if (!isPlain(event) || (!event.target.closest("a") && !getSelection().isCollapsed)) return;
  event.preventDefault();
  const problem = problems[event.target.closest("tr").dataset.problem - 1];
  const tab = event.target.closest("[data-run]")?.dataset.run;
  go(tab ? { problem, tab } : opened(problem));
});
onClick(dialog, (event) => {
  const tab = event.target.closest("[data-run]")?.dataset.run;
  if (event.target === dialog) closeProblem();
  if (!tab || !isPlain(event)) return;
  event.preventDefault();
  go({ tab }, { replace: true });
});
onClick(document.querySelector(".top nav"), (event) => {
  event.preventDefault(); // Following the link would drop the filters from the address.
  jumpTo(event.target.hash?.slice(1));
});
onClick(document.querySelector("main"), (event) => {
  if (!event.target.matches("td > a[href^='#?']") || !isPlain(event)) return;
  event.preventDefault();
  history.pushState(null, "", event.target.hash);
  render();
  jumpTo("problems");
});
dialog.addEventListener("cancel", closeProblem);
dialog.addEventListener("close", () => dialog.open || closeProblem());
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const scrolls = event.target.scrollWidth > event.target.clientWidth + 1;
  if (dialog.open && step && isPlain(event) && !scrolls) move(step);
});
addEventListener("popstate", () => {
  const before = view;
  typing = false;
  render();
  const changed = FILTERS.find((name) => view[name] !== before[name]);
  if (changed && !view.problem) controls[changed].focus();
});

render();
if (location.hash.startsWith("#?")) byId("problems").scrollIntoView();
