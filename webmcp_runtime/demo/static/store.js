// The page's copy of the board, and the requests that change it. Both the UI and the tools use this module.

/** @typedef {{id: number, title: string, details: string, votes: number, comments: number}} Idea */
/** @typedef {{generation: number, restorable: boolean, ideas: Idea[]}} BoardSnapshot */

export const board = {
  ideas: /** @type {Map<number, Idea>} */ (new Map()),
  voteCount: 0,
  isRestorable: false,
  generation: -1,
};

/** @type {Set<() => void>} The functions that are called after every change. */
export const listeners = new Set();

/** @type {Promise<void> | undefined} */
let loadPromise;

/** Load the board once. After a failure, the next call retries. */
export function ensureLoaded() {
  return (loadPromise ??= postAction("load").then(applySnapshot, (error) => {
    loadPromise = undefined;
    throw error;
  }));
}

/** @type {(input: {query?: string, limit?: number}) => Promise<{ideas: Idea[]}>} */
export const searchIdeas = (input) => postAfterLoad("search", input);

/** @type {(input: {id: number}) => Promise<{id: number, comments: string[]}>} */
export const readComments = (input) => postAfterLoad("comments", input);

/** @param {{title: string, details?: string}} input */
export const addIdea = (input) => changeIdea("add", input);

/** @param {{id: number}} input */
export const addVote = (input) => changeIdea("vote", input);

/** @param {{idea: number, text: string}} input */
export const addComment = (input) => changeIdea("comment", input);

export const clearBoard = () => changeBoard("clear");
export const restoreBoard = () => changeBoard("restore");

/**
 * @param {string} action
 * @param {object} input
 * @returns {Promise<Idea>}
 */
async function changeIdea(action, input) {
  const { generation, idea } = await postAfterLoad(action, input);
  // A different generation means that a clear or a restore raced with this request, or came from another tab.
  if (generation === board.generation) mergeIdeas([idea]);
  else applySnapshot(await postAction("load"));
  return idea;
}

/**
 * @param {string} action
 * @returns {Promise<number>} The number of cleared or restored ideas.
 */
async function changeBoard(action) {
  const response = await postAfterLoad(action);
  applySnapshot(response.board);
  return response.count;
}

/** @param {BoardSnapshot} snapshot */
function applySnapshot({ generation, restorable: isRestorable, ideas }) {
  if (generation < board.generation) return;
  if (generation > board.generation) Object.assign(board, { ideas: new Map(), voteCount: 0, isRestorable, generation });
  mergeIdeas(ideas);
}

/** @param {Idea[]} ideas */
function mergeIdeas(ideas) {
  for (const idea of ideas) {
    const previous = board.ideas.get(idea.id) ?? { votes: 0, comments: 0 };
    // Responses can arrive out of order. The counts only increase, so the maximum is the newest.
    const votes = Math.max(idea.votes, previous.votes);
    board.ideas.set(idea.id, { ...idea, votes, comments: Math.max(idea.comments, previous.comments) });
    board.voteCount += votes - previous.votes;
  }
  for (const listener of listeners) listener();
}

/** @type {(action: string, input?: object) => Promise<any>} */
const postAfterLoad = (action, input) => ensureLoaded().then(() => postAction(action, input));

/**
 * @param {string} action
 * @param {object} input
 * @returns {Promise<any>}
 */
async function postAction(action, input = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(input) };
  const response = await fetch(`/api/${action}`, options).catch((cause) => {
    throw new Error("The board's server is unreachable. Check that it is still running.", { cause });
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `The board's server returned status ${response.status}.`);
}
