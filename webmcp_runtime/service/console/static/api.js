// The client of the service's HTTP API. Paths are relative, so a reverse proxy can add a path prefix.

export class ApiError extends Error {
  /** @param {import("./wire.js").ErrorInfo} errorInfo */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));
/** @param {unknown} error */
export const getErrorCode = (error) => (error instanceof ApiError ? error.code : undefined);

/**
 * Return the credential of this browser tab. A credential in the URL fragment is moved to sessionStorage.
 * @param {string} storageKey
 */
export function loadCredential(storageKey) {
  const fragment = location.hash.slice(1);
  if (fragment) {
    // Unlike decodeURIComponent, URLSearchParams cannot throw. A literal + or & is escaped to preserve it.
    const query = new URLSearchParams(`key=${fragment.replace(/[+&]/g, encodeURIComponent)}`);
    sessionStorage.setItem(storageKey, query.get("key") ?? "");
    history.replaceState(null, "", location.pathname);
  }
  addEventListener("hashchange", () => location.reload());
  return sessionStorage.getItem(storageKey);
}

export class ApiClient {
  /** @param {string} credential */
  constructor(credential) {
    this.headers = { Authorization: `Bearer ${credential}`, "Content-Type": "application/json" };
  }

  /** @param {string} method @param {string} path @param {unknown} [body] @param {AbortSignal} [signal] */
  async sendRequest(method, path, body, signal) {
    const options = { method, headers: new Headers(this.headers), body: JSON.stringify(body), signal };
    const response = await fetch(`v1/${path}`, options).catch(() => {
      throw new ApiError({ code: "unreachable", message: "The service is unreachable." });
    });
    if (response.ok) return response;
    const errorInfo = (await response.json().catch(() => null))?.error;
    throw new ApiError(
      errorInfo ?? { code: "unreachable", message: `The service returned ${response.status}.` },
    );
  }

  /** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
  async fetchJson(method, path, body) {
    const text = await (await this.sendRequest(method, path, body)).text();
    return text ? JSON.parse(text) : null;
  }

  /**
   * Read events until the stream ends. EventSource is not used, because it cannot send the Authorization
   * header.
   * @param {() => void} onOpen @param {(event: import("./wire.js").ServiceEvent) => void} onEvent
   */
  async streamEvents(onOpen, onEvent) {
    const { body } = await this.sendRequest("GET", "events");
    const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
    onOpen();
    for (let partialLine = "", chunk; !(chunk = await reader.read()).done;) {
      const lines = (partialLine + chunk.value).split("\n");
      partialLine = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("data: ")) onEvent(JSON.parse(line.slice(6)));
    }
  }
}
