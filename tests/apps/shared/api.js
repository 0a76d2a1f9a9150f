// The backend's API, and formatting that all three apps use.

async function requestJson(path, options) {
  const response = await fetch(`/api/${path}`, options);
  if (!response.ok) throw new Error(`/api/${path} returned status ${response.status}.`);
  return response.json();
}

export const getJson = (path, signal) => requestJson(path, { signal });

export const postJson = (path, body) =>
  requestJson(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const formatPrice = (cents) => `$${(cents / 100).toFixed(2)}`;
