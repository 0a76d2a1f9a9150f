// The entry point of the standalone live view, for a user who has only a session's `viewer_url`.

import { ApiClient, getErrorCode, getErrorMessage, loadCredential } from "./api.js";
import { showMessageCard } from "./components.js";
import { getElement } from "./dom.js";
import { mountLiveView } from "./live_view.js";

const root = getElement("live");

/** @param {ApiClient} api */
async function openView(api) {
  const { role, session } = await api.fetchJson("GET", "whoami");
  if (role === "viewer") mountLiveView(root, api, session);
  else showMessageCard(root, "This is not a live view link", "Use the session's viewer_url.");
}

/** @param {unknown} error */
function showOpenError(error) {
  if (getErrorCode(error) === "unauthorized")
    showMessageCard(root, "This link is invalid", "Request a new link.");
  else showMessageCard(root, "Cannot open the live view", `${getErrorMessage(error)} Reload to try again.`);
}

const token = loadCredential("webmcp.viewer");
if (token) openView(new ApiClient(token)).catch(showOpenError);
else showMessageCard(root, "This link is incomplete", "Open the full link, including the part after the #.");
