// How a page asks its server. The page needs a hidden #login that holds an input #token.

const TIMEOUT_MS = 15000;

class Refusal extends Error {}  // Asking again would not help.

// Returns the JSON answer. With a `body`, the request is a POST.
async function ask(path, signal, body) {
  const secret = document.getElementById("token").value.trim();
  if (/[^ -~]/.test(secret)) throw new Refusal("Wrong token: a token has only ASCII characters.");
  const slow = new AbortController(), clock = setTimeout(() => slow.abort(), TIMEOUT_MS);
  try {
    const reply = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: {"Content-Type": "application/json", "Authorization": `Bearer ${secret}`},
      body,
      signal: signal ? AbortSignal.any([signal, slow.signal]) : slow.signal,
    });
    if (reply.status === 401) {
      document.getElementById("login").hidden = false;
      throw new Refusal(secret ? "Wrong token." : "This service needs its token.");
    }
    if (reply.status === 422) throw new Refusal((await reply.json()).detail);
    if (!reply.ok) throw new Error();
    return await reply.json();
  } finally {
    clearTimeout(clock);
  }
}
