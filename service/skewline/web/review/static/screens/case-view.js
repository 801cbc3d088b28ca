// Renders a case: the payment first, then why it was chosen, its history and its related cases.

import { getJson } from "../api.js";
import { createDefinition, createElement, getElement, insertWordBreaks, setText } from "../dom.js";
import { createStateBadge, formatAge, formatAmount, formatCount, formatNumber, formatScore, getCaseUrl } from "../format.js";
import { isTypingNote } from "./note-field.js";

const REASONS = {
  flagged: ["Flagged for review.", "Its score is in the tier that goes to reviewers."],
  uncertain: ["The model is unsure.", "Your answer teaches it the most."],
  risky: ["High score.", "It had one of the highest scores when it was queued."],
  novel: ["Unusual.", "It is unlike the payments that have been labelled so far."],
  random: ["Spot check.", "It was drawn at random, to measure the model without bias."],
  none: ["Opened by id.", "It is not in the queue."],
};
const PLACEHOLDERS = {
  loading: ["Loading the next case…", ""],
  searching: ["Loading the case…", ""],
  empty: ["No case is waiting for you", "The next one appears here by itself."],
  missing: ["This case cannot be shown", ""],
};
const RELATED_RETRY_MS = 2000;
const RELATED_ROW_COUNT = 5;
const MAX_RELATED_ROW_COUNT = 100;

let displayedView = null;

export const focusCase = () => getElement(displayedView ? "id" : "empty-title").focus({ preventScroll: true });

export function renderPlaceholder(kind, hint = PLACEHOLDERS[kind][1]) {
  const hadCase = Boolean(displayedView);
  displayedView = null;
  [getElement("case").hidden, getElement("empty").hidden] = [true, false];
  setText("empty-title", PLACEHOLDERS[kind][0]);
  setText("empty-hint", hint);
  // Taking the focus from the note would turn the rest of its letters into shortcuts.
  if (hadCase && !isTypingNote()) focusCase();
}

function renderSummary({ id, summary, stage, score, model, queried_at: queriedAt }) {
  setText("id", id);
  setText("amount", summary.amount ?? "");
  setText("currency", summary.currency ?? "");
  setText("time", summary.time ?? "");
  setText("age", queriedAt ? `queued ${formatAge(queriedAt)}` : "");
  const isTrained = stage === "trained";
  setText("score", isTrained ? formatScore(score) : "No score yet");
  setText("score-caption", isTrained ? `score, model ${model}` : "too few frauds are known");
  getElement("score").className = isTrained ? "" : "absent";
  getElement("entities").replaceChildren(...summary.entities.map(({ name, value }) => createDefinition(insertWordBreaks(name), value)));
}

function createDriver({ field, value, usual, effect }, maxEffect, isTrained) {
  const direction = !isTrained ? "open" : effect > 0 ? "fraud" : "genuine";
  const bar = createElement("span", [], { className: "meter" });
  bar.style.width = `${Math.max(4, 100 * Math.abs(effect) / maxEffect)}%`;
  const values = [createElement("strong", value), " ", createElement("span", usual === "varies" ? "" : `usually ${usual}`, { className: "muted" })];
  return createElement("li", [
    createElement("div", [createElement("p", insertWordBreaks(field)), createElement("p", values)]),
    createElement("p", [isTrained ? `towards ${direction}` : "unusual", bar], { className: `effect ${direction}` }),
  ]);
}

function renderReason({ reason, stage, drivers, archived_score: published }) {
  const isTrained = stage === "trained";
  // Before training, a high score only means an outlier.
  const [title, description] = REASONS[!isTrained && reason === "risky" ? "novel" : reason] ?? REASONS.none;
  setText("reason", title);
  setText("reason-description", description);
  setText("published-score", !published ? "" : !published.trained ? "It was scored before the model was trained."
    : `At the time it was ${published.flagged ? "flagged" : "not flagged"} (score ${formatScore(published.score)}, model ${published.model}).`);
  const maxEffect = Math.max(...drivers.map(({ effect }) => Math.abs(effect)));
  getElement("drivers-section").hidden = !drivers.length;
  setText("drivers-title", isTrained ? "What moved the score" : "What stands out");
  getElement("drivers").replaceChildren(...drivers.map((driver) => createDriver(driver, maxEffect, isTrained)));
}

function createAggregateGroup({ name, descriptions, highlights }) {
  const items = [...highlights, ...descriptions.filter((text) => !highlights.includes(text))]
    .map((text) => createElement("li", highlights.includes(text) ? createElement("mark", text) : text));
  return createElement("div", [createElement("h4", insertWordBreaks(name)), createElement("ul", items)]);
}

function createRelatedGroup({ entity, total, frauds, open, cases }) {
  const counts = [formatCount(total, "case"), frauds && formatCount(frauds, "fraud"), open && `${formatNumber(open)} open`];
  const rows = cases.map(({ summary, state }) => createElement("li", createElement("a", [
    createStateBadge(state),
    createElement("span", [createElement("span", state.id), createElement("small", summary?.time)]),
    createElement("strong", formatAmount(summary)),
  ], { href: getCaseUrl(state.id) })));
  const countText = createElement("span", counts.filter(Boolean).join(", "), { className: "muted" });
  return createElement("div", [createElement("h4", ["Same ", ...insertWordBreaks(entity), " ", countText]), createElement("ul", rows)]);
}

// A separate request, so that it never delays the case.
async function renderRelatedCases(view, limit = RELATED_ROW_COUNT) {
  const showText = (text) => getElement("related").replaceChildren(createElement("p", text, { className: "muted" }));
  getElement("related-section").hidden = !view.has_entities;
  if (!view.has_entities) return;
  if (limit === RELATED_ROW_COUNT) showText("Loading…");
  const groups = await getJson("related", { id: view.id, limit }).catch(() => null);
  if (view !== displayedView) return;
  const historyError = groups?.[0]?.history_error;
  if (!groups) {
    showText("They could not be loaded. Trying again…");
    setTimeout(() => view === displayedView && renderRelatedCases(view), RELATED_RETRY_MS);
  } else if (groups.some(({ total }) => total)) {
    getElement("related").replaceChildren(...groups.filter(({ total }) => total).map(createRelatedGroup));
    if (limit === MAX_RELATED_ROW_COUNT) getElement("related").querySelector("a")?.focus();
    else if (groups.some(({ total }) => total > limit)) {
      const onclick = () => renderRelatedCases(view, MAX_RELATED_ROW_COUNT);
      getElement("related").append(createElement("button", "Show more", { className: "small", onclick }));
    }
  } else {
    const names = new Intl.ListFormat("en", { type: "disjunction" }).format(groups.map(({ entity }) => entity));
    showText(`No ${historyError ? "recently queued" : "open or labelled"} case has the same ${names}.`);
  }
  if (historyError) {
    getElement("related").prepend(createElement("p", `Older cases and chargebacks may be missing: ${historyError}.`, { className: "muted" }));
  }
}

export function renderCase(view) {
  displayedView = view;
  [getElement("case").hidden, getElement("empty").hidden] = [false, true];
  renderSummary(view);
  renderReason(view);
  // The summary has the time already.
  const groups = view.aggregates.filter(({ name }) => name !== "time");
  getElement("aggregates-section").hidden = !groups.length;
  getElement("aggregates").replaceChildren(...groups.map(createAggregateGroup));
  getElement("partial-hint").hidden = !view.is_partial;
  getElement("fields").replaceChildren(...view.fields.map(([name, value]) => createDefinition(insertWordBreaks(name), value)));
  renderRelatedCases(view);
  if (getElement("case-screen").hidden) return;
  scrollTo(0, 0);
  if (!isTypingNote()) focusCase();
}
