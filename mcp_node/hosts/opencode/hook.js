// Written by `mesh install`, which will overwrite any change.
import { execFile } from "node:child_process"

// Runs `mesh hook opencode`, and resolves to what it says. It never fails a turn.
const hook = (event) =>
  new Promise((resolve) => {
    const [program, ...words] = HOOK_COMMAND
    const child = execFile(program, words, { timeout: 10_000 }, (error, said) => resolve(error ? "" : said))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(event))
  })

// The plugin may be installed both for the user and in the repository. The first copy acts.
const isFirst = (key) => {
  const running = (globalThis.teammesh ??= new Set())
  return !running.has(key) && running.add(key)
}
