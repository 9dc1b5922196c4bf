-- Applies a batch and its offsets in one atomic step, or changes nothing. Shard.apply is the caller.
--
-- Redis has no rollback, so every check comes before the first write. With no "#!lua" line, a full Redis
-- refuses a script's first write or none of them: running out of memory cannot stop this one halfway.

local root, state, newer, older, buckets, cells, old_records = unpack(KEYS, 1, 7)
local COUNTS = 7 -- then two hashes a period: mentions, aspects
local CHUNK = 1000 -- unpack() fails short of 8,000 values
local step, keys = cmsgpack.unpack(ARGV[1]), cmsgpack.unpack(ARGV[2])

-- Redis prints a number argument slowly, and the same few come again and again.
local printed = setmetatable({}, { __index = function(known, number)
    known[number] = string.format("%.0f", number)
    return known[number]
end })

local function offsets_match()
    for field, value in pairs(step.expected) do
        if (redis.call("HGET", state, field) or "") ~= value then return false end
    end
    return true
end

-- 1. The generation is still in use, and holds no half-applied batch.
local live, building = unpack(redis.call("HMGET", root, "live", "building"))
if step.generation ~= live and step.generation ~= building then return "stale" end
if redis.call("HGET", state, "problem:torn") then return "stale" end

-- 2. THE OFFSET CHECK. The batch starts exactly where the counts end. So nothing is applied twice (by a
-- stale worker, or a retry), and nothing is skipped (after Redis went back in time).
if not offsets_match() then return "stale" end

-- 3. The sums allow for every earlier version of these posts. If not, return those versions. The caller
-- decides which version wins (worker.records.is_later_version), and tries again.
local seen, allowed_for = {}, true
for first = 1, #keys, CHUNK do
    local last = math.min(first + CHUNK - 1, #keys)
    local recent = redis.call("HMGET", newer, unpack(keys, first, last))
    local earlier = redis.call("HMGET", older, unpack(keys, first, last))
    for i = 1, #recent do
        local entry = recent[i] or earlier[i]
        if entry then
            local n = #seen
            seen[n + 1], seen[n + 2] = first + i - 2, entry
            allowed_for = allowed_for and step.seen[n + 1] == seen[n + 1] and step.seen[n + 2] == entry
        end
    end
end
if not allowed_for or #seen ~= #step.seen then return seen end

-- 4. The window is two hashes. When the newer is full or old enough, it replaces the older.
local clock = redis.call("TIME")
local now, stamp = clock[1], clock[1] .. string.format("%06d", clock[2])
local since, held = redis.call("HGET", state, "window_since"), redis.call("HLEN", newer)
local rotate = not since or held >= step.window_posts or now - since > step.window_s
if next(step.changes) == nil and not rotate then return "applied" end

local entries, sums = cmsgpack.unpack(ARGV[3]), cmsgpack.unpack(ARGV[4])

-- 5. Write. The mark stays only if a command fails, as when a right was taken from our ACL user.
redis.call("HSET", state, "problem:torn", "a batch was applied only in part", "updated", now)
for field, value in pairs(step.changes) do redis.call("HSET", state, field, value) end
if step.unreadable > 0 then redis.call("HINCRBY", state, "unreadable", step.unreadable) end

if rotate then
    redis.call("UNLINK", older)
    if held > 0 then redis.call("RENAME", newer, older) end
    redis.call("HSET", state, "window_since", now)
end
for first = 1, #keys, CHUNK do
    local pairs_, n = {}, 0
    for i = first, math.min(first + CHUNK - 1, #keys) do
        pairs_[n + 1], pairs_[n + 2], n = keys[i], entries[i], n + 2
    end
    redis.call("HSET", newer, unpack(pairs_))
end

local function add(hash, amounts, index)
    local call = redis.call
    for cell, amount in pairs(amounts) do
        local count = call("HINCRBY", hash, cell, printed[amount])
        if count <= 0 then
            call("HDEL", hash, cell)
            if index then call("ZREM", index, cell) end
        elseif index and count == amount then
            call("ZADD", index, "0", cell)
        end
    end
end

for i, period in ipairs(step.periods) do
    local lifetime = period == "total"
    if not lifetime then redis.call("HSET", buckets, period, stamp) end
    add(KEYS[COUNTS + 2 * i - 1], sums[i][1])
    add(KEYS[COUNTS + 2 * i], sums[i][2], lifetime and cells)
end

-- 6. Until the posts that 0.2.0 kept have moved to the archive, a new version still drops the old text.
if redis.call("HLEN", old_records) > 0 then
    for first = 1, #keys, CHUNK do
        redis.call("HDEL", old_records, unpack(keys, first, math.min(first + CHUNK - 1, #keys)))
    end
end

redis.call("HDEL", state, "problem:torn")
return "applied"
