import { mkdtempSync, rmSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { isMainThread } from "node:worker_threads"

const EDITS = new Set(["edit", "write", "multiedit", "patch", "apply_patch"])

// The terminal runs its sessions in a worker thread. `opencode run` and `serve` do not.
const inTerminal = !isMainThread

export const Mesh = async ({ client, directory }) => {
  if (!isFirst(directory)) return {}
  const seen = new Set()
  const sessionOf = async (id) => (await client.session.get({ path: { id } })).data

  // A subagent's session is a child of the conversation that started it.
  const origin = async (id) => {
    let root = id
    for (let parent; (parent = (await sessionOf(root))?.parentID); ) root = parent
    return { session_id: root, agent_id: root === id ? undefined : id }
  }
  const tell = async (name, id, fields) =>
    hook({ hook_event_name: name, cwd: directory, ...(await origin(id)), ...fields })

  // Without the session's own agent, opencode would run the turn as Build, even in Plan mode.
  const prompt = async (id, text) => {
    const { agent, model } = (await sessionOf(id)) ?? {}
    if (!agent || !model) return "unknown"
    const body = {
      agent,
      model: { providerID: model.providerID, modelID: model.id },
      variant: model.variant === "default" ? undefined : model.variant,
      parts: [{ type: "text", text }],
    }
    return (await client.session.promptAsync({ path: { id }, body })).error ? "unknown" : "posted"
  }

  const wake = async ({ session, hint, urgent }) => {
    if (process.argv.includes("run")) return "headless"
    const status = (await client.session.status()).data?.[session]?.type ?? "idle"
    return status === "idle" || urgent ? prompt(session, hint) : "busy"
  }

  // The node asks for a wake here: one line of JSON in, and one word out.
  const folder = mkdtempSync(join(tmpdir(), "mesh-"))
  const socket = join(folder, "wake")
  const server = createServer((connection) => {
    connection.on("error", () => {})
    connection.once("data", async (line) => {
      const outcome = await (async () => wake(JSON.parse(line)))().catch(() => "unknown")
      connection.end(outcome)
    })
  })
  server.listen(socket).unref()

  return {
    config: async ({ mcp }) => {
      if (mcp?.mesh) mcp.mesh.environment = { ...mcp.mesh.environment, MESH_OPENCODE_SOCKET: socket }
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (inTerminal && !seen.has(sessionID)) {
        seen.add(sessionID)
        const earlier = await client.session.messages({ path: { id: sessionID }, query: { limit: 1 } })
        if (earlier.data?.length === 0) await tell("Shown", sessionID, { source: "clear" })
      }
      const typed = parts.map((part) => part.text ?? "").join("\n")
      const text = await tell("UserPromptSubmit", sessionID, { prompt: typed })
      const id = `${parts.at(-1)?.id}m`
      if (text && parts.length) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },

    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (tool.startsWith("mesh_")) args._origin = await origin(sessionID)
      const refusal = EDITS.has(tool) && (await tell("PreToolUse", sessionID, { tool_input: args }))
      if (refusal) throw new Error(refusal)
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.compacted") await tell("Shown", properties.sessionID, { source: "compact" })
      if (type !== "session.idle" || process.argv.includes("run")) return
      // opencode cannot hold back the end of a turn, so another is started. Not after Esc.
      const last = await client.session.messages({ path: { id: properties.sessionID }, query: { limit: 1 } })
      const text = !last.data?.[0]?.info.error && (await tell("Stop", properties.sessionID))
      if (text) await prompt(properties.sessionID, text)
    },

    dispose: async () => {
      globalThis.teammesh.delete(directory)
      server.close()
      rmSync(folder, { recursive: true, force: true })
    },
  }
}
