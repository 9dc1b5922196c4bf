-- The window: a hash table of posts inside one Redis hash, which takes a fifth of the room of a field a post.
-- The scripts that use it start with this file. worker/store/README.md has the layout.
--
-- A slot is a string of records, oldest first: an epoch (1 byte), a tag (8), a length (1, or 5) and an entry.
-- The table grows a slot at a time (linear hashing), so a post takes the same room at any size.

local CHUNK = 1000 -- unpack() fails short of 8,000 values
local byte, find, sub, pack, unpack_ = string.byte, string.find, string.sub, struct.pack, struct.unpack

local function power_of_two_within(number)
    local _, exponent = math.frexp(number)
    return 2 ^ (exponent - 1)
end

-- Where the entry of the record at `at` starts, and where the next record does.
local function bounds(slot, at)
    local length = byte(slot, at + 9)
    if length < 255 then return at + 10, at + 10 + length end
    return at + 14, at + 14 + unpack_("<I4", slot, at + 10)
end

-- The field of each tag's slot. What these hold is added to `slots`, unless it is there.
local function load_slots(window, tags, count, slots)
    local half, fields = power_of_two_within(count), {}
    local whole = 2 * half
    for i = 1, #tags do
        local number = unpack_("<I4", tags[i]) % whole
        fields[i] = pack("<I3", number < count and number or number - half)
    end
    for first = 1, #fields, CHUNK do
        local held = redis.call("HMGET", window, unpack(fields, first, math.min(first + CHUNK - 1, #fields)))
        for i = 1, #held do
            local field = fields[first + i - 1]
            if not slots[field] then slots[field] = held[i] or "" end
        end
    end
    return fields
end

-- An index from 0 and an entry, for each tag that is there. Tags are keyed hashes, so no text can spell one.
local function look_up(tags, fields, slots)
    local seen, n = {}, 0
    for i = 1, #tags do
        local slot = slots[fields[i]]
        local at = find(slot, tags[i], 2, true)
        if at then
            local start, after = bounds(slot, at - 1)
            seen[n + 1], seen[n + 2], n = i - 1, sub(slot, start, after - 1), n + 2
        end
    end
    return seen
end

-- Adds slots until there are `wanted`. Each takes those records of an older one whose tags have the next bit.
local function split(window, count, wanted, slots)
    local runs, concat = { [0] = {}, {} }, table.concat
    for number = count, wanted - 1 do
        local half = power_of_two_within(number)
        local field, bit_at, mask = pack("<I3", number - half), 1, half
        while mask > 255 do bit_at, mask = bit_at + 1, mask / 256 end
        local slot = slots[field] or redis.call("HGET", window, field) or ""
        -- Neighbours that go the same way are cut out as one run. Runs take turns: the even ones stay.
        local at, from, size, run = 1, 1, #slot, 0
        while true do
            if at > size or (byte(slot, at + bit_at) % (2 * mask) >= mask) ~= (run % 2 == 1) then
                runs[run % 2][(run - run % 2) / 2 + 1], from, run = sub(slot, from, at - 1), at, run + 1
                if at > size then break end
            end
            local length = byte(slot, at + 9)
            at = length < 255 and at + 10 + length or select(2, bounds(slot, at))
        end
        slots[field] = concat(runs[0], "", 1, (run + run % 2) / 2)
        slots[pack("<I3", number)] = concat(runs[1], "", 1, (run - run % 2) / 2)
    end
end

-- From the first time that a post leaves the window, the archive has to look for its later versions.
local function note_past_window(state, mark)
    if redis.call("HSET", state, "past_window", mark) == 0 then return end
    local fields = redis.call("HGETALL", state)
    for i = 1, #fields, 2 do
        local source = string.match(fields[i], "^offset:(.*)")
        if source then redis.call("HSET", state, "mended:" .. source, fields[i + 1]) end
    end
end

