// Calling the service. The token is no cookie, which browsers would send to every port of a host.

const KEY = "lunglens token";
const MOST_TRIES = 20;

export const session = {
  get token() {
    return localStorage.getItem(KEY);
  },
  signIn(token) {
    localStorage.setItem(KEY, token);
  },
  signOut() {
    localStorage.removeItem(KEY);
    location.reload();
  },
  onRefused: () => {},
};

/** Give the response, waiting out any overload. A refusal is thrown, with its `status`. */
export async function call(path, { json, ...options } = {}) {
  const headers = { Authorization: `Bearer ${session.token}` };
  if (json !== undefined) {
    headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(json);
  }
  for (let tries = 1; ; tries++) {
    const response = await fetch(`v1/${path}`, { ...options, headers });
    if (response.ok) return response;
    if (response.status === 401) session.onRefused();
    if (response.status !== 503 || tries === MOST_TRIES) throw await refusal(response);
    const seconds = Number(response.headers.get("Retry-After")) || 1;
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

export const get = async (path, options) => (await call(path, options)).json();

async function refusal(response) {
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `the service answered ${response.status}`;
  return Object.assign(new Error(message), { status: response.status });
}
