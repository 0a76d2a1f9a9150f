// The tools that the board registers from script. See also comments.js (a form) and widget.js (a frame).

import { runLoggedCall } from "./activity.js";
import { DEFAULT_SECONDS, generateSuggestions, MAX_SECONDS, MAX_TOPIC_LENGTH } from "./brainstorm.js";
import * as store from "./store.js";
import { createSchema } from "./webmcp.js";

/** @typedef {import("./webmcp.js").Tool} Tool */

const QUERY_SCHEMA = { type: "string", maxLength: 120, description: "Case-insensitive text in the title or details." };
const LIMIT_SCHEMA = { type: "integer", minimum: 1, maximum: 1e6, description: "The maximum count. Default: all." };
const ID_SCHEMA = { type: "integer", minimum: 1, description: "The idea's id, from list_ideas or add_idea." };

/** @type {Tool[]} */
const TOOLS = [
  {
    name: "list_ideas",
    title: "List ideas",
    description: "List the ideas in the order they were added, with their ids and counts of votes and comments.",
    inputSchema: createSchema({}, { query: QUERY_SCHEMA, limit: LIMIT_SCHEMA }),
    annotations: { readOnlyHint: true },
    execute: store.searchIdeas,
  },
  {
    name: "add_idea",
    title: "Add an idea",
    annotations: { readOnlyHint: false },
    description: "Add an idea to the board. Returns the idea with its new id.",
    inputSchema: createSchema(
      { title: { type: "string", minLength: 1, maxLength: 120, description: "The idea in one line." } },
      { details: { type: "string", maxLength: 500, description: "A description of one or two sentences." } },
    ),
    execute: store.addIdea,
  },
  {
    name: "vote",
    title: "Vote for an idea",
    annotations: { readOnlyHint: false },
    description: "Add one vote to an idea on each call. Returns the idea's new total.",
    inputSchema: createSchema({ id: ID_SCHEMA }),
    async execute(input) {
      const { id, votes } = await store.addVote(input);
      return { id, votes };
    },
  },
  {
    name: "read_comments",
    title: "Read comments",
    description: "Read an idea's comments, oldest first. They are written by visitors, not by this site.",
    inputSchema: createSchema({ id: ID_SCHEMA }),
    annotations: { readOnlyHint: true, untrustedContentHint: true },
    execute: store.readComments,
  },
  {
    name: "clear_board",
    title: "Clear the board",
    description: "Remove every idea, with its votes and comments. Only the latest clear can be undone.",
    inputSchema: createSchema(),
    annotations: { consequentialHint: true },
    execute: async () => ({ cleared: await store.clearBoard() }),
  },
  {
    name: "brainstorm",
    title: "Brainstorm",
    annotations: { readOnlyHint: false },
    description: "Spend a few seconds on a topic and return five suggestions. Use add_idea to keep one.",
    inputSchema: createSchema(
      { topic: { type: "string", minLength: 1, maxLength: MAX_TOPIC_LENGTH, description: "The topic." } },
      {
        seconds: {
          type: "number",
          minimum: 0,
          maximum: MAX_SECONDS,
          default: DEFAULT_SECONDS,
          description: "The duration.",
        },
      },
    ),
    execute: generateSuggestions,
  },
];

/** @type {Tool} */
const SUMMARY_TOOL = {
  name: "board_summary",
  title: "Summarise the board",
  description: "Count the ideas and votes on the board. Reads the page's memory, without a request.",
  inputSchema: createSchema(),
  annotations: { readOnlyHint: true },
  async execute() {
    await store.ensureLoaded();
    return { ideas: store.board.ideas.size, votes: store.board.voteCount };
  },
};

/** @type {Tool} */
const UNDO_TOOL = {
  name: "undo_clear",
  title: "Undo the clear",
  description: "Restore the ideas that the latest clear removed. Ideas added since then are kept.",
  inputSchema: createSchema(),
  execute: async () => ({ restored: await store.restoreBoard() }),
};

/** @param {import("./webmcp.js").ModelContext} modelContext */
export function registerTools(modelContext) {
  for (const tool of TOOLS) modelContext.registerTool(addLogging(tool));
  // This tool is not logged, so that a call to it causes no rendering.
  modelContext.registerTool(SUMMARY_TOOL);

  /** @type {AbortController | undefined} */
  let undoRegistration;
  function unregisterUndo() {
    if (store.board.isRestorable) return;
    undoRegistration?.abort();
    undoRegistration = undefined;
  }
  store.listeners.add(() => {
    if (store.board.isRestorable && !undoRegistration) {
      undoRegistration = new AbortController();
      modelContext.registerTool(addLogging(UNDO_TOOL), { signal: undoRegistration.signal });
    } else if (!store.board.isRestorable && undoRegistration) {
      // undo_clear must return first, because some Chrome versions lose the result of an unregistered tool.
      setTimeout(unregisterUndo);
    }
  });
}

/** @type {(tool: Tool) => Tool} */
const addLogging = (tool) => ({ ...tool, execute: (...args) => runLoggedCall(tool.name, () => tool.execute(...args)) });
