// The comment form, which is also the declarative tool add_comment.

import { runLoggedCall } from "./activity.js";
import { cloneTemplate, findElement } from "./dom.js";
import { runUserAction } from "./errors.js";
import * as store from "./store.js";

// The form is in a template because it becomes a tool when it is inserted, even if it has no submit listener yet.
const form = cloneTemplate("#comment-form");
/** @type {HTMLInputElement} */
const ideaInput = findElement("[name=idea]", form);
/** @type {HTMLTextAreaElement} */
const textInput = findElement("[name=text]", form);

export function mountComments() {
  form.addEventListener("submit", (event) =>
    submitComment(/** @type {import("./webmcp.js").ToolSubmitEvent} */ (event)),
  );
  findElement("#comment-form").replaceWith(form);
}

/** @param {number} ideaId */
export function focusCommentForm(ideaId) {
  ideaInput.value = String(ideaId);
  textInput.focus();
}

/** @param {import("./webmcp.js").ToolSubmitEvent} event */
function submitComment(event) {
  event.preventDefault();
  const input = { idea: ideaInput.valueAsNumber, text: textInput.value };
  if (!event.agentInvoked) {
    runUserAction(() => store.addComment(input).then(() => (textInput.value = "")));
    return;
  }
  // A field that the next call omits would keep its value. form.reset() would cancel this call.
  ideaInput.value = textInput.value = "";
  event.respondWith(
    runLoggedCall("add_comment", () => store.addComment(input)).then(
      ({ comments }) => ({ ...input, comments }),
      // The browser discards the message of a rejection, so the error is returned as a result.
      (error) => ({ isError: true, content: [{ type: "text", text: error.message }] }),
    ),
  );
}
