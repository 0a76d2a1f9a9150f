/**
 * @param {[string, string][]} local
 * @param {[string, string][]} session
 */
function restoreStorage(local, session) {
  for (const [key, value] of local) localStorage.setItem(key, value);
  for (const [key, value] of session) sessionStorage.setItem(key, value);
}
