// Tells the node which session is on the screen, so that no turn is started out of sight.
const tui = async (api) => {
  if (!isFirst("tui")) return
  let shown
  let shownSince = 0
  const look = () => {
    const { name, params } = api.route.current
    const session = name === "session" && api.state.session.get(params.sessionID)
    const id = name === "home" ? "" : session && !session.parentID ? session.id : shown
    if (id === shown) return
    const fresh = session && shown === "" && session.time.created > shownSince
    hook({ hook_event_name: "Shown", session_id: id, source: fresh ? "clear" : "resume" })
    shown = id
    shownSince = Date.now()
  }
  const timer = setInterval(look, 200)
  api.lifecycle.onDispose(() => clearInterval(timer))
}

export default { id: "teammesh", tui }
