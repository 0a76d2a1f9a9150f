// The console's entry point. It signs in, and mounts the pages that the key has access to.

import { mountActivity } from "./activity.js";
import { ApiClient, getErrorMessage, loadCredential } from "./api.js";
import { getElement, getInput, markCurrentButton, setText } from "./dom.js";
import { mountHealth } from "./health.js";
import { mountKeys } from "./keys.js";
import { CREDENTIAL_STORAGE_KEY, handleSubmit, signOut } from "./notifications.js";
import { mountSessions } from "./sessions.js";

const PAGE_STORAGE_KEY = "webmcp.page";

function mountNavigation() {
  const buttons = [...getElement("pages").querySelectorAll("button")];
  /** @param {string} pageId */
  function showPage(pageId) {
    for (const { value } of buttons) getElement(value).hidden = value !== pageId;
    markCurrentButton(getElement("pages"), pageId);
    sessionStorage.setItem(PAGE_STORAGE_KEY, pageId);
  }
  for (const button of buttons) button.onclick = () => showPage(button.value);
  const storedPageId = sessionStorage.getItem(PAGE_STORAGE_KEY);
  showPage((buttons.find(({ value }) => value === storedPageId) ?? buttons[0]).value);
}

/** @param {ApiClient} api @param {string | null} tenant */
function mountConsole(api, tenant) {
  if (tenant) for (const element of document.querySelectorAll("[data-operator]")) element.remove();
  getElement("sign-in").remove();
  getElement("console").hidden = false;
  getElement("sign-out").onclick = signOut;
  setText(getElement("principal"), tenant ?? "Operator");
  mountNavigation();
  mountActivity(api);
  mountSessions(api);
  if (!tenant) {
    mountHealth(api);
    mountKeys(api);
  }
}

/** @param {string} [errorMessage] */
function showSignInForm(errorMessage = "") {
  getElement("sign-in").hidden = false;
  setText(getElement("sign-in-error"), errorMessage);
  getInput("key").focus();
  getInput("key").select();
}

/** @param {string} key */
async function signIn(key) {
  const api = new ApiClient(key);
  const principal = await api
    .fetchJson("GET", "whoami")
    .catch((error) => showSignInForm(getErrorMessage(error)));
  if (principal?.session) {
    showSignInForm("This is a session token. The console requires the operator key or a tenant key.");
  } else if (principal) {
    sessionStorage.setItem(CREDENTIAL_STORAGE_KEY, key);
    mountConsole(api, principal.tenant);
  }
}

handleSubmit(getElement("sign-in-form"), () => signIn(getInput("key").value.trim()));
const storedKey = loadCredential(CREDENTIAL_STORAGE_KEY);
if (storedKey) signIn(storedKey);
else showSignInForm();
