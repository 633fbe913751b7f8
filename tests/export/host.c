/* Calls every function of an export with random and extreme input. It is built with the sanitizers. */

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "npc.h"

static float sample_input(void)
{
    static const float extremes[] = {0, 1e-44f, 1e-20f, 3.4e38f, -3.4e38f, 1e15f, NAN, INFINITY};
    return rand() % 40 ? (float)(rand() % 3) : extremes[rand() % 8];
}

int main(void)
{
    /* The minimum alignment and size that the header allows. */
    char *block = malloc(npc_state_size() + 4), *state = block + 4;
    char *stored = malloc(npc_stored_size() + 1);
    float obs[NPC_SENSORS], action[NPC_ACTIONS], stats[NPC_STATS], value, values[NPC_VALUES + 1];
    unsigned char mask[NPC_OPTIONS];
    int accepted_count = 0, override_count = 0;

    npc_init(block + 1);
    assert(npc_reseed(block + 1, 7) == NPC_ERROR_STATE);
    npc_init(state);
    assert(npc_reseed(state, 7) == NPC_OK);
    for (int frame = 0; frame < 120; frame++) {
        for (int i = 0; i < NPC_SENSORS; i++) obs[i] = sample_input();
        for (int i = 0; i < NPC_OPTIONS; i++) mask[i] = (unsigned char)(rand() % 5 * 60);
        const int end = rand() % 10 ? 0 : rand() % 4;
        const float reward = sample_input();
        const int error = frame % 2
            ? npc_update(state, obs, reward, end, action)
            : npc_update_timed(state, obs, reward, end, sample_input(), mask, action);
        accepted_count += !error;
        assert(npc_act(state, obs, mask, action) == npc_value(state, obs, mask, &value));
        for (int i = 0; i < NPC_ACTIONS; i++) action[i] = sample_input();
        override_count += !npc_override_action(state, action, frame % 3 == 0);
        npc_get_action_values(state, obs, mask, values);
        npc_set_skill_level(state, sample_input() / 2);
        npc_set_learning(state, frame % 16 != 0);
    }
    assert(accepted_count > 60);
    assert(override_count > 20 || NPC_CAN_OVERRIDE == 0);
    assert(npc_stats(state, stats) == NPC_OK);
    assert(npc_store(state, stored + 1, npc_stored_size()) == NPC_OK);
    memset(state, 0xff, npc_state_size());
    assert(npc_restore(state, stored + 1, npc_stored_size()) == NPC_OK);
    free(block);
    free(stored);
    return 0;
}
