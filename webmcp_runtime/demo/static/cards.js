// Renders the ideas as cards.

import { focusCommentForm } from "./comments.js";
import { cloneTemplate, createElement, findElement, formatCount, setText, throttleRender } from "./dom.js";
import { handleClick, runUserAction } from "./errors.js";
import * as store from "./store.js";

/** @typedef {{element: HTMLElement, updateCounts(idea: store.Idea): void}} Card */

// These limits bound the size of the DOM for a board of any size.
const MAX_CARDS = 24;
const MAX_COMMENTS = 20;

const list = findElement("#ideas");
/** @type {HTMLInputElement} */
const filterInput = findElement("#filter");

/** @type {Map<number, Card>} */
const cardsById = new Map();

export function mountCards() {
  const scheduleRender = throttleRender(renderCards);
  store.listeners.add(scheduleRender);
  filterInput.addEventListener("input", scheduleRender);
}

function renderCards() {
  const { ideas, voteCount, isRestorable } = store.board;
  const query = filterInput.value.toLowerCase();
  const isMatch = (/** @type {store.Idea} */ idea) => `${idea.title}\n${idea.details}`.toLowerCase().includes(query);
  const matches = [...ideas.values()].filter((idea) => !query || isMatch(idea));
  const shownIdeas = matches.sort((a, b) => b.id - a.id).slice(0, MAX_CARDS);

  for (const [id, card] of cardsById) {
    if (shownIdeas.some((idea) => idea.id === id)) continue;
    card.element.remove();
    cardsById.delete(id);
  }
  // An existing card is never moved, so it keeps its focus.
  shownIdeas.forEach((idea, index) => {
    const card = cardsById.get(idea.id) ?? createCard(idea);
    if (!card.element.isConnected) list.insertBefore(card.element, list.children[index] ?? null);
    cardsById.set(idea.id, card);
    card.updateCounts(idea);
  });

  setText(findElement("#totals"), `${formatCount(ideas.size, "idea")} · ${formatCount(voteCount, "vote")}`);
  setText(findElement("#footnote"), formatFootnote(ideas.size, matches.length));
  findElement("#undo").hidden = !isRestorable;
}

/**
 * @param {number} ideaCount
 * @param {number} matchCount
 */
function formatFootnote(ideaCount, matchCount) {
  if (!ideaCount) return "The board is empty. Add the first idea above.";
  if (!matchCount) return "No idea matches that search.";
  if (matchCount <= MAX_CARDS) return "";
  return `Showing the newest ${MAX_CARDS} of ${formatCount(matchCount, "idea")}. Search to see others.`;
}

/**
 * @param {store.Idea} idea
 * @returns {Card}
 */
function createCard({ id, title, details }) {
  const element = cloneTemplate("#card");
  const voteButton = findElement(".vote", element);
  /** @type {HTMLDetailsElement} */
  const commentSection = findElement("details", element);
  let commentCount = 0;

  async function renderComments() {
    const { comments } = await store.readComments({ id });
    const rows = comments.slice(-MAX_COMMENTS).map((text) => createElement("li", text));
    const omittedCount = comments.length - rows.length;
    if (omittedCount) rows.unshift(createElement("li", formatCount(omittedCount, "earlier comment"), "muted"));
    findElement("ul", element).replaceChildren(...rows);
  }

  setText(findElement(".id", element), `#${id}`);
  setText(findElement("h3", element), title);
  setText(findElement("p", element), details);
  handleClick(voteButton, () => store.addVote({ id }));
  findElement(".reply", element).addEventListener("click", () => focusCommentForm(id));
  commentSection.addEventListener("toggle", () => commentSection.open && runUserAction(renderComments));

  return {
    element,
    updateCounts({ votes, comments }) {
      setText(voteButton, `▲ ${votes.toLocaleString("en")}`);
      voteButton.ariaLabel = `Vote for ${title} (${formatCount(votes, "vote")})`;
      setText(findElement("summary", element), formatCount(comments, "comment"));
      if (commentSection.open && comments !== commentCount) runUserAction(renderComments);
      commentCount = comments;
    },
  };
}
