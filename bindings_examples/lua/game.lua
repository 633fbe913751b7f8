-- A paddle has to catch balls that fall diagonally.

local ffi = require("ffi")
ffi.cdef([[
size_t npc_state_size(void);
void npc_init(void *state);
int npc_update(void *state, const float *obs, float reward, int end, float *action);
const char *npc_error_text(int code);
]])
local npc = ffi.load("./libnpc.so")
local GOES_ON, TERMINATED, RIGHT = 0, 1, 1

local state = ffi.new("float[?]", npc.npc_state_size() / ffi.sizeof("float"))
local obs, action = ffi.new("float[4]"), ffi.new("float[1]")
npc.npc_init(state)

local paddle, ball, ball_count, catch_count = 0.5, nil, 0, 0

-- In LÖVE, call this from love.update.
local function update_game()
  ball = ball or { x = 0.2 + 0.6 * math.random(), y = 15, vx = 0.025 * (math.random() - 0.5) }
  local landed = ball.y == 0
  local hit = landed and math.abs(ball.x - paddle) < 0.12

  obs[0], obs[1], obs[2], obs[3] = paddle, ball.x, ball.y, ball.vx
  local reward = hit and 1 or landed and -1 or 0
  local code = npc.npc_update(state, obs, reward, landed and TERMINATED or GOES_ON, action)
  if code ~= 0 then error(ffi.string(npc.npc_error_text(code))) end

  if landed then
    ball, ball_count, catch_count = nil, ball_count + 1, catch_count + (hit and 1 or 0)
  else
    paddle = math.min(math.max(paddle + (action[0] == RIGHT and 0.07 or -0.07), 0), 1)
    ball.x, ball.y = ball.x + ball.vx, ball.y - 1
  end
end

for round = 1, 6 do
  while ball_count < 50 * round do update_game() end
  print(("Ball %d: caught %d%%"):format(ball_count, 2 * catch_count))
  catch_count = 0
end
