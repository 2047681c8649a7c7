"use strict";

const PAGE = 25;
const byId = (id) => document.getElementById(id);
// Only HTML that the report rendered and escaped is ever parsed.
const stored = (id) => byId(id)?.textContent;

const filters = byId("filters");
const rows = document.querySelector("#list tbody");
const dialog = document.querySelector("dialog");
const problems = JSON.parse(stored("facts")).map((facts, index) => ({
  ...facts,
  number: index + 1,
  text: facts.text.toLowerCase(),
}));
let matching = problems;
let first = 0;
let shown = null;

function shows(what, run, problem) {
  if (what === "disagree") {
    return problem.runs.some((other) => other && (other.outcome === "right") !== (run.outcome === "right"));
  }
  return !what || run.outcome === what || run[what] === true;
}

function filter() {
  const wanted = Object.fromEntries(new FormData(filters));
  const words = wanted.text.toLowerCase().split(/\s+/);
  const runsOf = (problem) => (wanted.run ? [problem.runs[wanted.run]] : problem.runs).filter(Boolean);
  const tokensOf = (problem) => runsOf(problem).reduce((sum, run) => sum + run.tokens, 0);
  matching = problems.filter(
    (problem) =>
      ["subject", "level"].every((key) => !wanted[key] || problem[key] === wanted[key]) &&
      runsOf(problem).some((run) => shows(wanted.show, run, problem)) &&
      words.every((word) => problem.text.includes(word)),
  );
  if (wanted.order) matching.sort((a, b) => tokensOf(b) - tokensOf(a));
  list(0);
}

function list(from) {
  first = from;
  const page = matching.slice(first, first + PAGE);
  rows.innerHTML = page.map((problem) => stored(`row-${problem.number}`)).join("");
  byId("count").textContent = page.length
    ? `${first + 1} to ${first + page.length} of ${matching.length}`
    : "No problem matches.";
  byId("earlier").disabled = first === 0;
  byId("later").disabled = first + PAGE >= matching.length;
}

// The address names what is open, as #problem-12 or, for its second run, #problem-12-2.
function openFromAddress() {
  const [, number, asked] = location.hash.match(/^#problem-(\d+)(?:-(\d+))?$/) ?? [];
  const problem = problems[number - 1];
  if (!problem) return dialog.close();
  const run = [Number(asked), Number(filters.elements.run.value) + 1, problem.runs.findIndex(Boolean) + 1].find(
    (candidate) => problem.runs[candidate - 1],
  );
  shown = { problem, run };
  byId("shown").innerHTML = stored(`posed-${problem.number}`) + stored(`working-${problem.number}-${run}`);
  dialog.querySelector(`[data-run="${run}"]`).setAttribute("aria-current", "true");
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

function neighbour(step) {
  return matching[matching.indexOf(shown.problem) + step];
}

function move(step) {
  const problem = neighbour(step);
  if (problem) location.replace(`#problem-${problem.number}-${shown.run}`);
}

filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
byId("earlier").addEventListener("click", () => list(first - PAGE));
byId("later").addEventListener("click", () => list(first + PAGE));
byId("previous").addEventListener("click", () => move(-1));
byId("next").addEventListener("click", () => move(1));
byId("close").addEventListener("click", () => dialog.close());
rows.addEventListener("click", ({ target }) => {
  if (target.closest("a") || !getSelection().isCollapsed) return;
  const run = target.closest("[data-run]")?.dataset.run;
  location.hash = `problem-${target.closest("tr").dataset.problem}${run ? `-${run}` : ""}`;
});
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (!dialog.open && location.hash.startsWith("#problem-")) history.replaceState(null, "", "#");
});
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (dialog.open && step && !event.altKey && !event.metaKey && !event.shiftKey) move(step);
});
addEventListener("hashchange", openFromAddress);

filter();
openFromAddress();
