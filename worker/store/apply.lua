-- Applies a batch and its offsets in one atomic step, or changes nothing. Shard._commit is the caller.
--
-- Redis has no rollback, so every check comes before the first write. With no "#!lua" line, a full Redis
-- refuses a script's first write or none of them: running out of memory cannot stop this one halfway.

local root, state, window, buckets, cells, sizes, deferred, unsettled, old_records, snapshots = unpack(KEYS, 1, 10)
local COUNTS = 10 -- then two hashes a period: mentions, aspects
local POSTS_A_SLOT, MOST_SLOTS, EPOCHS = 10, 2 ^ 24, 64
local FLAGS_AT, UNSETTLED = 8, 32 -- in an entry: see window.py
local step, tags, allowed_for = cmsgpack.unpack(ARGV[1]), cmsgpack.unpack(ARGV[2]), cmsgpack.unpack(ARGV[6])
local call = redis.call

local function memoised(compute)
    return setmetatable({}, { __index = function(known, number)
        known[number] = compute(number)
        return known[number]
    end })
end

-- Redis prints a number argument slowly, and the same few come again and again.
local printed = memoised(function(number) return string.format("%.0f", number) end)
local lengths = memoised(function(length) return length < 255 and pack("B", length) or pack("<BI4", 255, length) end)

local function in_chunks(command, key, items)
    for first = 1, #items, CHUNK do call(command, key, unpack(items, first, math.min(first + CHUNK - 1, #items))) end
end

local function offsets_match()
    for field, value in pairs(step.expected) do
        if (call("HGET", state, field) or "") ~= value then return false end
    end
    return true
end

-- 1. The generation is still in use, and holds no half-applied batch.
local live, building, counting = unpack(call("HMGET", root, "live", "building", "counting"))
if step.generation ~= live and step.generation ~= building then return "stale" end
local torn, layout = unpack(call("HMGET", state, "problem:torn", "window"))
if torn or (not layout and counting == step.generation) then return "stale" end
if layout ~= step.layout then return "old" end

-- 2. THE OFFSET CHECK. The batch starts exactly where the counts end. So nothing is applied twice (by a
-- stale worker, or a retry), and nothing is skipped (after Redis went back in time).
if not offsets_match() then return "stale" end

-- 3. Sums that an earlier batch deferred come first, each once.
if step.part then
    if not call("HGET", deferred, step.part) then return "applied" end
elseif call("HLEN", deferred) > 0 then
    return "deferred"
end
if next(step.changes) == nil and #tags == 0 and #step.periods == 0 then return "applied" end

-- 4. The sums allow for every earlier version of these posts. If not, return those versions. The caller
-- decides which version wins (worker.versions.merge), and tries again.
local digest, count, held, age = unpack(call("HMGET", window, "digest", "slots", "posts", "clock"))
if step.digest and (digest or "") ~= step.digest then return "names" end
local slots, new_posts = {}, #tags - #step.seen
count, held, age = tonumber(count) or 1, (tonumber(held) or 0) + new_posts, tonumber(age) or 0
local function grow(posts)
    local wanted = math.max(count, math.min(math.ceil(posts / POSTS_A_SLOT), MOST_SLOTS))
    split(window, count, wanted, slots)
    count = wanted
end
grow(new_posts) -- the rest can wait until the batch is sure to apply
local fields = load_slots(window, tags, count, slots)
local seen = look_up(tags, fields, slots)
if #seen ~= 2 * #step.seen then return seen end
for i = 1, #step.seen do
    if seen[2 * i - 1] ~= step.seen[i] or seen[2 * i] ~= allowed_for[i] then return seen end
end

-- 5. Write. The mark stays only if a command fails, as when a right was taken from our ACL user.
local clock = call("TIME")
local now, stamp = clock[1], clock[1] .. string.format("%06d", clock[2])
call("HSET", state, "problem:torn", "a batch was applied only in part")
if #tags > 0 or step.generation == building then call("HSET", state, "updated", now) end
if step.generation == live and counting ~= live then call("HSET", root, "counting", live) end
for field, value in pairs(step.changes) do call("HSET", state, field, value) end
if step.unreadable > 0 then call("HINCRBY", state, "unreadable", step.unreadable) end
if step.part then call("HDEL", deferred, step.part) end
in_chunks("HSET", deferred, step.deferred)
in_chunks("HDEL", unsettled, step.settled)
in_chunks("HSET", unsettled, step.unsettled)

-- Eviction takes a whole key, and leaves no other trace than that it is smaller than we left it.
-- In a rolling upgrade, a worker of 0.2.0 drops expired buckets and leaves `sizes` as it is. So `buckets` is
-- lost only if it is empty, and a bucket's sizes hold only while `buckets` lists it.
local name_at, is_evicted, new_sizes = #sizes - #"sizes" + 1, call("HLEN", sizes) == 0, { "sizes", "1" }
local function measure(hash)
    local size, left = call("HLEN", hash), tonumber(call("HGET", sizes, sub(hash, name_at))) or 0
    is_evicted = is_evicted or (size < left and (hash ~= buckets or size == 0))
    return left, size
end
local function note_size(hash, left, size)
    local n = #new_sizes
    if size ~= left then new_sizes[n + 1], new_sizes[n + 2] = sub(hash, name_at), printed[size] end
end

-- A post leaves the window once `window_posts` new ones have come after it, when its slot is next written.
-- One that may still be listed as unsettled starts anew: nothing else says which copy it needs.
if #tags > 0 or step.names then
    local left, entries = measure(window), cmsgpack.unpack(ARGV[3])
    age = age + math.min(new_posts * EPOCHS / step.window_posts, EPOCHS + 1)
    local epoch = math.floor(age) % 256
    for i = 1, #seen, 2 do
        local field = fields[seen[i] + 1]
        local slot = slots[field]
        local at = find(slot, tags[seen[i] + 1], 2, true) - 1
        local _, after = bounds(slot, at)
        slots[field] = sub(slot, 1, at - 1) .. sub(slot, after)
    end
    local expires, dropped, mark = age > EPOCHS, 0, string.char(epoch)
    local some_wait = expires and call("HLEN", unsettled) > 0
    for i = 1, #tags do
        local field, entry = fields[i], entries[i]
        local slot = slots[field]
        if expires then
            local at, renewed = 1, ""
            while at <= #slot and (epoch - byte(slot, at)) % 256 > EPOCHS do
                local start, after = bounds(slot, at)
                if some_wait and bit.band(byte(slot, start + FLAGS_AT), UNSETTLED) > 0 then
                    renewed = renewed .. mark .. sub(slot, at + 1, after - 1)
                else
                    dropped = dropped + 1
                end
                at = after
            end
            if at > 1 then slot = sub(slot, at) .. renewed end
        end
        slots[field] = slot .. mark .. tags[i] .. lengths[#entry] .. entry
    end
    grow(held - dropped)
    local pairs_, n = { "slots", count, "posts", held - dropped, "clock", age }, 6
    for field, slot in pairs(slots) do pairs_[n + 1], pairs_[n + 2], n = field, slot, n + 2 end
    in_chunks("HSET", window, pairs_)
    if step.names then call("HSET", window, "names", step.names, "digest", step.new_digest) end
    if dropped > 0 then note_past_window(state, "1") end
    note_size(window, left, call("HLEN", window))
end

local pairs_ = {} -- shared, since to grow a table is slow

-- A command for each cell would cost half as much again.
local function add(hash, names, amounts, index)
    if #names == 0 then return end
    local left, size = measure(hash)
    if index and size > 0 and #call("ZRANGE", index, "0", "0") == 0 then is_evicted = true end
    for first = 1, #names, CHUNK do
        local totals = call("HMGET", hash, unpack(names, first, math.min(first + CHUNK - 1, #names)))
        local n = 0
        for i = 1, #totals do
            local cell, before = names[first + i - 1], totals[i]
            local total = (before or 0) + amounts[first + i - 1]
            if total > 0 then
                pairs_[n + 1], pairs_[n + 2], n = cell, printed[total], n + 2
                if not before then
                    size = size + 1
                    if index then call("ZADD", index, "0", cell) end
                end
            elseif before then
                size = size - call("HDEL", hash, cell)
                if index then call("ZREM", index, cell) end
            end
        end
        if n > 0 then call("HSET", hash, unpack(pairs_, 1, n)) end
    end
    note_size(hash, left, size)
end

local sums, changed, left = cmsgpack.unpack(ARGV[4]), {}, measure(buckets)
for i, period in ipairs(step.periods) do
    local lifetime, n, sum = period == "total", #changed, sums[step.sums[i] + 1]
    if not lifetime then
        changed[n + 1], changed[n + 2] = period, stamp
        call("HDEL", snapshots, period)
        if not call("HGET", buckets, period) then call("HDEL", sizes, "mentions:" .. period, "aspects:" .. period) end
    end
    add(KEYS[COUNTS + 2 * i - 1], sum[1], sum[2])
    add(KEYS[COUNTS + 2 * i], sum[3], sum[4], lifetime and cells)
end
in_chunks("HSET", buckets, changed)
note_size(buckets, left, call("HLEN", buckets))
in_chunks("HSET", sizes, new_sizes)
if is_evicted then call("HSET", state, "problem:evicted", step.evicted) end

-- 6. Until the posts that 0.2.0 kept have moved to the archive, a new version still drops the old text.
if call("HLEN", old_records) > 0 then in_chunks("HDEL", old_records, cmsgpack.unpack(ARGV[5])) end

call("HDEL", state, "problem:torn")
return "applied"
