// The page's line to the node.

const PASS = "teammesh.pass";

export class Refusal extends Error {
  constructor({ error, message }) {
    super(message);
    this.code = error;
  }
}

/** Trade the code of a link for the pass that every call shows. */
export async function enter(code) {
  localStorage.setItem(PASS, (await post("enter", { code })).pass);
}

/** Run an operation. With `team`, it runs as the person, in that team. */
export function call(operation, args = {}, team = null) {
  return post("call", { operation, arguments: args, team });
}

/** Several operations at once, and their results as one object. */
export async function gather(operations) {
  return Object.assign({}, ...(await Promise.all(operations.map((name) => call(name)))));
}

async function post(route, body) {
  let response, result;
  try {
    const headers = { Authorization: `Bearer ${localStorage.getItem(PASS)}` };
    response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) });
    result = await response.json();
  } catch {
    throw new Refusal({
      error: "away",
      message: "The node does not answer. Start it with `mesh up`.",
    });
  }
  if (!response.ok) throw new Refusal(result);
  return result;
}
