// A robot slides on a hot plate, and has to stay on a cool spot that oscillates.
// The agent's state is saved to npc.state, and the next run resumes from it.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>

#include "npc.h"

static void check_result(int code) {
    if (code == NPC_OK) return;
    std::fprintf(stderr, "%s\n", npc_error_text(code));
    std::exit(1);
}

int main() {
    std::vector<char> state(npc_state_size());
    if (std::ifstream file{"npc.state", std::ios::binary}) {
        const std::vector<char> saved(std::istreambuf_iterator<char>{file}, {});
        check_result(npc_restore(state.data(), saved.data(), saved.size()));
    } else {
        npc_init(state.data());
    }

    const int frames_per_minute = 3600;
    const float dt = 60.0f / frames_per_minute;
    float position = 0, velocity = 0, time = 0;
    for (int minute = 1; minute <= 4; minute++) {
        int cool_frames = 0;
        for (int frame = 1; frame <= frames_per_minute; frame++, time += dt) {
            float obs[NPC_SENSORS], action[NPC_ACTIONS];
            obs[NPC_SENSOR_POSITION] = position;
            obs[NPC_SENSOR_VELOCITY] = velocity;
            obs[NPC_SENSOR_TARGET] = 0.7f * std::sin(time);
            obs[NPC_SENSOR_TARGET_VELOCITY] = 0.7f * std::cos(time);
            const bool is_cool = std::fabs(position - obs[NPC_SENSOR_TARGET]) < 0.2f;
            const int end = frame == frames_per_minute ? NPC_TRUNCATED : NPC_GOES_ON;
            const float reward = is_cool ? 0 : -dt;
            check_result(npc_update_timed(state.data(), obs, reward, end, dt, nullptr, action));

            velocity += ((action[0] == NPC_OPTION_RIGHT ? 6 : -6) - 3 * velocity) * dt;
            position = std::min(std::max(position + velocity * dt, -1.0f), 1.0f);
            cool_frames += is_cool;
        }
        std::printf("Minute %d: cool for %d%%\n", minute, 100 * cool_frames / frames_per_minute);
    }

    std::vector<char> saved(npc_stored_size());
    check_result(npc_store(state.data(), saved.data(), saved.size()));
    return !std::ofstream{"npc.state", std::ios::binary}.write(saved.data(), saved.size());
}
