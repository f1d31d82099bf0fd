// The shapes that the API sends, as docs/api.md describes them. Only the type checker reads this.

/**
 * @typedef {{kind: string, message: string}} Failure
 * @typedef {{input: number, output: number, cached: number}} Usage
 * @typedef {{id: string, name: string, arguments: string}} Call
 * @typedef {{id: string, call: string, tool: string, arguments: string, reason: string}} Approval
 * @typedef {"ok" | "error" | "denied" | "cancelled" | "unknown"} ToolStatus
 * @typedef {"local" | "docker" | "ssh" | "manual"} Target
 * @typedef {{name: string, image: string}} Container
 * @typedef {{text: string, reasoning: string, calls: Call[]}} Reply
 * @typedef {{outcome: string, text: string, usage: Usage, error?: Failure}} RunEnd
 * @typedef {{summary: string, tokens_before: number, tokens_after: number}} Compaction
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {"starting" | "unreachable" | "running" | "waiting" | "idle" | "stopping" | "stopped"
 *   | "failed"} status
 * @property {string | null} title
 * @property {string} launch
 * @property {string} worker
 * @property {Target} target
 * @property {string | null} [container]
 * @property {string | null} model
 * @property {string | null} workspace
 * @property {"ask" | "approve" | "deny"} approval
 * @property {Failure} [error]
 */

/**
 * The stored events that the console shows. It passes over all others.
 * @typedef {{seq: number, time: string} & (
 *   | {type: "input", id: string, kind: string, text?: string}
 *   | {type: "run_started", input: string}
 *   | {type: "reply"} & Reply
 *   | {type: "retry", attempt: number, delay_ms: number, error: Failure}
 *   | {type: "approval_requested"} & Approval
 *   | {type: "approval_resolved", id: string, decision: string, by: string}
 *   | {type: "tool_started", call: string}
 *   | {type: "tool_result", call: string, status: ToolStatus, text: string}
 *   | {type: "job_started", job: number, command: string}
 *   | {type: "job_ended", job: number, status: string}
 *   | {type: "compaction_started"}
 *   | {type: "compacted"} & Compaction
 *   | {type: "rebuilt"}
 *   | {type: "run_finished"} & RunEnd
 * )} StoredEvent
 */

/**
 * @typedef {{type: "delta", start: boolean, text: string} & (
 *   {stream: "text" | "reasoning" | "summary"} | {stream: "output", call: string}
 * )} Delta
 */

/**
 * @typedef {object} Config
 * @property {"launch" | "worker" | "prompts"} kind
 * @property {string} name
 * @property {boolean} built_in
 * @property {string[]} warnings
 * @property {string | null} problem
 * @property {string | null} model
 * @property {Target | null} target
 * @typedef {Config & {text: string, revision: string}} ConfigFile
 */

/**
 * @typedef {object} Provider
 * @property {string} id
 * @property {string} label
 * @property {string | null} base_url
 * @property {string | null} model
 * @property {boolean} self_hosted
 * @property {string | null} key_variable
 * @property {boolean} key_found
 */

/**
 * What a route shows.
 * @typedef {{element: HTMLElement, title: string, hasUnsavedEdits?: () => boolean}} Page
 */

export {};
