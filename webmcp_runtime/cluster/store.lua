-- The atomic commands of a cluster. ARGV holds the command's name, the calling node's id and the arguments.
--
-- Every key has the prefix "webmcp:".
--
-- cluster               hash: the format version, the active secret's check value, and the revision of the tenant keys
-- nodes                 set: the members, which are the nodes that have not left or been evicted
-- secrets               hash: node id -> the check value of the secret that the node prefers
-- lease:NODE            string with a TTL: the node's status as JSON
-- owned:NODE            set: the ids of the node's sessions
-- session:ID            hash: owner, tenant, tabs, body
-- tabs                  hash: tab id -> session id
-- usage:TENANT          hash: session id -> tab count
-- holds:TENANT:RESOURCE sorted set: quota reservations, scored by expiry time
-- orphans               stream: the ids of sessions without an owner
-- keys                  hash: key id -> tenant key
-- record:OWNER:KEY      hash: request (digest), node, claim (token), status, answer (response body)

local node_id = ARGV[2]
local function call(command, key, ...) return redis.call(command, 'webmcp:' .. key, ...) end
local function is_member() return call('SISMEMBER', 'nodes', node_id) == 1 end
local function is_owner(id) return is_member() and call('HGET', 'session:' .. id, 'owner') == node_id end

local function orphan_session(id, owner_id)
  call('SREM', 'owned:' .. owner_id, id)
  call('HSET', 'session:' .. id, 'owner', '')
  call('XADD', 'orphans', '*', 'id', id)
end

local function evict_node(member_id)
  for _, id in ipairs(call('SMEMBERS', 'owned:' .. member_id)) do orphan_session(id, member_id) end
  call('SREM', 'nodes', member_id)
  call('HDEL', 'secrets', member_id)
  call('DEL', 'lease:' .. member_id)
  redis.call('XGROUP', 'DELCONSUMER', 'webmcp:orphans', 'nodes', member_id)
end

local function unindex_tabs(id)
  for tab_id in string.gmatch(call('HGET', 'session:' .. id, 'tabs') or '', '%S+') do call('HDEL', 'tabs', tab_id) end
end

-- Activate the caller's preferred secret if every member prefers it. Return the active secret's check value.
local function rotate_secret()
  local active_check, preferred_check = call('HGET', 'cluster', 'check'), call('HGET', 'secrets', node_id)
  if not preferred_check or preferred_check == active_check then return active_check end
  for _, member_id in ipairs(call('SMEMBERS', 'nodes')) do
    if call('HGET', 'secrets', member_id) ~= preferred_check then return active_check end
  end
  call('HSET', 'cluster', 'check', preferred_check)
  return preferred_check
end

local commands = {}

-- Record the version and the check value if the cluster is new. Return the stored ones, and whether it is new.
function commands.initialize_cluster(version, secret_check)
  local is_new = call('EXISTS', 'cluster') == 0
  if is_new then call('HSET', 'cluster', 'version', version, 'check', secret_check) end
  return {call('HGET', 'cluster', 'version'), call('HGET', 'cluster', 'check'), is_new}
end

function commands.join_cluster(lease_milliseconds, status, preferred_check)
  redis.pcall('XGROUP', 'CREATE', 'webmcp:orphans', 'nodes', '0', 'MKSTREAM')
  call('SADD', 'nodes', node_id)
  if preferred_check then call('HSET', 'secrets', node_id, preferred_check) end
  call('SET', 'lease:' .. node_id, status, 'PX', lease_milliseconds)
end

function commands.leave_cluster()
  if is_member() then evict_node(node_id) end
end

-- Renew the caller's lease, evict the nodes whose leases have expired, and acquire up to `capacity` orphans.
-- Return the status of each node, the acquired session ids, the key revision and the active secret's check value,
-- or nil if the caller was evicted.
function commands.send_heartbeat(lease_milliseconds, status, can_evict, capacity)
  if not is_member() then return false end
  call('SET', 'lease:' .. node_id, status, 'PX', lease_milliseconds)
  local statuses, acquired_ids = {}, {}
  for _, member_id in ipairs(call('SMEMBERS', 'nodes')) do
    local member_status = call('GET', 'lease:' .. member_id)
    if member_status then table.insert(statuses, member_status) elseif can_evict == '1' then evict_node(member_id) end
  end
  if tonumber(capacity) > 0 and call('XLEN', 'orphans') > 0 then
    local streams = redis.call('XREADGROUP', 'GROUP', 'nodes', node_id, 'COUNT', capacity, 'NOACK', 'STREAMS', 'webmcp:orphans', '>')
    for _, entry in ipairs(streams and streams[1][2] or {}) do
      local id = entry[2][2]
      call('XDEL', 'orphans', entry[1])
      if call('HGET', 'session:' .. id, 'owner') == '' then
        call('HSET', 'session:' .. id, 'owner', node_id)
        call('SADD', 'owned:' .. node_id, id)
        table.insert(acquired_ids, id)
      end
    end
  end
  return {statuses, acquired_ids, call('HGET', 'cluster', 'keys') or '0', rotate_secret()}
end

function commands.list_owned_sessions()
  return call('SMEMBERS', 'owned:' .. node_id)
end

-- Return 0 if the caller was evicted or is not the session's owner. `tab_ids` is separated by spaces.
function commands.save_session(id, tenant_id, tab_ids, body)
  local owner_id = call('HGET', 'session:' .. id, 'owner')
  if not is_member() or (owner_id and owner_id ~= node_id) then return 0 end
  unindex_tabs(id)
  local tab_count = 0
  for tab_id in string.gmatch(tab_ids, '%S+') do
    call('HSET', 'tabs', tab_id, id)
    tab_count = tab_count + 1
  end
  call('HSET', 'session:' .. id, 'owner', node_id, 'tenant', tenant_id, 'tabs', tab_ids, 'body', body)
  call('SADD', 'owned:' .. node_id, id)
  if tenant_id ~= '' then call('HSET', 'usage:' .. tenant_id, id, tab_count) end
  return 1
end

function commands.read_session(id)
  return is_owner(id) and call('HMGET', 'session:' .. id, 'tenant', 'body')
end

-- Return 0 if the caller was evicted.
function commands.delete_session(id)
  if not is_member() then return 0 end
  if not is_owner(id) then return 1 end
  unindex_tabs(id)
  call('HDEL', 'usage:' .. call('HGET', 'session:' .. id, 'tenant'), id)
  call('SREM', 'owned:' .. node_id, id)
  return call('DEL', 'session:' .. id)
end

function commands.release_session(id)
  if is_owner(id) then orphan_session(id, node_id) end
end

-- Return the session id, owner and tenant for a session id or a tab id, or nil if `id` is unknown.
function commands.locate_session(id)
  id = call('HGET', 'tabs', id) or id
  local fields = call('HMGET', 'session:' .. id, 'owner', 'tenant')
  return fields[1] and {id, fields[1], fields[2]}
end

-- Reserve one unit of `resource`, which is "sessions" or "tabs". Return 0 if the tenant has reached `quota`.
function commands.reserve_quota(tenant_id, resource, reservation_id, quota, ttl_seconds)
  local key, now = 'holds:' .. tenant_id .. ':' .. resource, tonumber(redis.call('TIME')[1])
  call('ZREMRANGEBYSCORE', key, 0, now)
  local used_count = call('ZCARD', key)
  for _, tab_count in ipairs(call('HVALS', 'usage:' .. tenant_id)) do
    used_count = used_count + (resource == 'tabs' and tab_count or 1)
  end
  if used_count >= tonumber(quota) then return 0 end
  return call('ZADD', key, now + ttl_seconds, reservation_id)
end

function commands.release_quota(tenant_id, resource, reservation_id)
  call('ZREM', 'holds:' .. tenant_id .. ':' .. resource, reservation_id)
end

function commands.read_keys()
  return call('HGETALL', 'keys')
end

-- An empty `body` deletes the key.
function commands.write_key(id, body)
  if body == '' then call('HDEL', 'keys', id) else call('HSET', 'keys', id, body) end
  call('HINCRBY', 'cluster', 'keys', 1)
end

-- Return the request digest, the status, the response body, and whether the claiming node is a member.
function commands.find_record(name)
  local record = call('HMGET', 'record:' .. name, 'request', 'status', 'answer', 'node')
  return record[1] and {record[1], record[2], record[3], call('SISMEMBER', 'nodes', record[4])}
end

function commands.claim_record(name, request_digest, claim_token, ttl_seconds)
  local existing = commands.find_record(name)
  if existing then return existing end
  call('HSET', 'record:' .. name, 'request', request_digest, 'node', node_id, 'claim', claim_token)
  call('EXPIRE', 'record:' .. name, ttl_seconds)
  return false
end

function commands.finish_record(name, claim_token, status, body)
  if call('HGET', 'record:' .. name, 'claim') ~= claim_token then return end
  call('HSET', 'record:' .. name, 'status', status)
  if body ~= '' then call('HSET', 'record:' .. name, 'answer', body) end
end

function commands.release_record(name, claim_token)
  if call('HGET', 'record:' .. name, 'claim') == claim_token then call('DEL', 'record:' .. name) end
end

-- An empty store must not report that a key was revoked or that an idempotency key is unused.
if ARGV[1] ~= 'initialize_cluster' and call('EXISTS', 'cluster') == 0 then
  return redis.error_reply('ERR the data of the cluster is missing')
end
return commands[ARGV[1]](unpack(ARGV, 3)) or false
