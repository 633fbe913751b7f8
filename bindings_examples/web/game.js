// The cart-pole of Barto, Sutton and Anderson (1983), played by an agent in WebAssembly.

const DT = 0.02, MAX_STEPS = 500, GOES_ON = 0, TERMINATED = 1, TRUNCATED = 2, RIGHT = 1;
const [canvas, status, speedSelect, resetButton] =
  ["canvas", "#status", "select", "button"].map((name) => document.querySelector(name));

const bytes = await (await fetch("npc.wasm")).arrayBuffer();
const npc = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
const state = npc.malloc(npc.npc_state_size()), ioBuffer = npc.malloc(5 * 4);
// Views of memory come after the last malloc, which may move it.
const obs = new Float32Array(npc.memory.buffer, ioBuffer, 4);
const action = new Float32Array(npc.memory.buffer, ioBuffer + 4 * 4, 1);

let episodeLengths, stepCount, rngState = 1;
const sampleUniform = () => (rngState = (rngState * 48271) % 2147483647) / 2147483647;

function resetEpisode() {
  obs.set(obs.map(() => 0.1 * sampleUniform() - 0.05));
  stepCount = 0;
}

function resetAgent() {
  npc.npc_init(state);
  episodeLengths = [];
  resetEpisode();
}

function stepEnvironment() {
  const [position, velocity, angle, angularVelocity] = obs;
  const failed = Math.abs(position) > 2.4 || Math.abs(angle) > 0.21;
  const end = failed ? TERMINATED : stepCount === MAX_STEPS ? TRUNCATED : GOES_ON;
  const code = npc.npc_update(state, obs.byteOffset, 1, end, action.byteOffset);
  if (code) throw new Error(`npc_update failed with code ${code}`);
  if (end !== GOES_ON) {
    episodeLengths.push(stepCount);
    return resetEpisode();
  }
  const cos = Math.cos(angle), sin = Math.sin(angle);
  const force = action[0] === RIGHT ? 10 : -10;
  const forcePerMass = (force + 0.05 * angularVelocity * angularVelocity * sin) / 1.1;
  const angularAcceleration =
    (9.8 * sin - cos * forcePerMass) / (0.5 * (4 / 3 - (0.1 * cos * cos) / 1.1));
  const acceleration = forcePerMass - (0.05 * angularAcceleration * cos) / 1.1;
  obs.set([
    position + DT * velocity, velocity + DT * acceleration,
    angle + DT * angularVelocity, angularVelocity + DT * angularAcceleration,
  ]);
  stepCount++;
}

function drawFrame() {
  const context = canvas.getContext("2d");
  const fillBox = (color, ...rectangle) => {
    context.fillStyle = color;
    context.fillRect(...rectangle);
  };
  context.reset();
  fillBox("#bbb", 24, 212, 672, 2);
  episodeLengths.slice(-48)
    .forEach((length, i) => fillBox("#5b8def", 24 + 14 * i, 385, 11, -0.25 * length));
  context.font = "14px system-ui, sans-serif";
  context.fillStyle = "#555";
  context.fillText(`Episode durations, up to ${MAX_STEPS * DT} s`, 24, 248);
  context.translate(360 + 125 * obs[0], 185);
  fillBox("#333", -35, -5, 70, 30);
  context.rotate(obs[2]);
  fillBox("#e8833a", -5, 0, 10, -150);
  const longest = Math.max(stepCount, ...episodeLengths) * DT;
  status.textContent =
    `Episode ${episodeLengths.length + 1}. The longest lasted ${longest.toFixed(1)} s.`;
}

resetButton.onclick = resetAgent;
resetAgent();
setInterval(() => {
  for (let frame = 0; frame < speedSelect.value; frame++) stepEnvironment();
  drawFrame();
}, 1000 * DT);
