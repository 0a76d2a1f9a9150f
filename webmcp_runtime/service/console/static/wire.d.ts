// The fields of the service's requests and responses that the console uses.

export interface Tab {
  id: string;
  session: string;
  url: string;
  state: string;
}
export interface Session {
  id: string;
  tabs: Tab[];
  tenant?: string;
  agent_token?: string;
  viewer_url?: string;
  restore_error?: string;
}
export interface ErrorInfo {
  code: string;
  message: string;
  may_have_run?: boolean;
}
export interface CallResult {
  value: unknown;
  navigated_to: string | null;
  untrusted: boolean;
  queue_time: number;
  run_time: number;
  settle_time: number;
  settled: boolean;
  edited_input: Record<string, unknown>;
}
export interface DetachedCall {
  id: string;
  state: "pending" | "done";
  result?: CallResult;
  error?: ErrorInfo;
}
export interface Approval {
  id: string;
  tab: string;
  origin: string;
  tool: string;
  description: string;
  inputs: unknown[];
}
export interface WaitingCall {
  tab: string;
  call: number;
  tool: string;
  waiting_for: string;
}
export interface ServiceEvent {
  type: string;
  time: number;
  tab?: string;
  tool?: string;
  data?: any;
}

export interface Tool {
  name: string;
  title: string | null;
  description: string;
  input_schema: any;
  annotations: Record<string, unknown>;
  origin: string;
  frame: string;
  signature: string;
  digest: string;
  kind: string;
  problem: string | null;
}

export interface TenantKey {
  id: string;
  name: string;
  created: number;
  origins: string[] | null;
  egress: string[];
  approval: boolean;
  quotas: Record<string, number>;
}

export interface Statistics {
  browsers: {
    id: string;
    product: string;
    age: number;
    sessions: number;
    retiring: boolean;
    memory: number | null;
  }[];
  sessions: number;
  sessions_waiting: number;
  sessions_warm: number;
  tabs: number;
  tab_states: Record<string, number>;
  tools: number;
  definitions: number;
  calls_pending: number;
  calls_succeeded: number;
  calls_failed: Record<string, number>;
  browsers_lost: number;
  browsers_retired: number;
  tabs_recovered: number;
}

export interface RemoteInputEvent {
  type: "move" | "down" | "up" | "wheel" | "key" | "text";
  x?: number;
  y?: number;
  delta_x?: number;
  delta_y?: number;
  button?: "none" | "left" | "right";
  clicks?: number;
  key?: string;
  key_code?: number;
  text?: string;
  modifiers?: string[];
}
