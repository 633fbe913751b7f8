<?xml version='1.0' encoding='UTF-8'?>
<verve format="2" kind="agent" learning="true">
  <settings>
    <setting name="architecture" value="model_rl"/>
    <setting name="units" value="512"/>
    <setting name="horizon" value="5.0"/>
    <setting name="decision_interval" value="0.05"/>
    <setting name="planning_steps" value="192"/>
    <setting name="uncertainty_limit" value="1.0"/>
    <setting name="curiosity" value="1.0"/>
    <setting name="exploration" value="1.0"/>
    <setting name="skill_level" value="1.0"/>
    <setting name="use_history" value="false"/>
  </settings>
  <sensors seen="100">
    <discrete size="25"/>
  </sensors>
  <actions>
    <discrete size="4">
      <option name="left"/>
      <option name="right"/>
      <option name="up"/>
      <option name="down"/>
    </discrete>
  </actions>
  <state>
    <scalar name="learner.statistics.outlier_filter.max_accepted_magnitude" type="float32" value="1.0"/>
    <scalar name="learner.statistics.outlier_filter.last_outlier_magnitude" type="float32" value="0.0"/>
    <scalar name="learner.statistics.mean_interval" type="float32" value="0.05000000074505806"/>
    <scalar name="learner.statistics.step_count" type="float32" value="41.0"/>
    <scalar name="learner.statistics.positive_count" type="float32" value="17.0"/>
    <scalar name="learner.statistics.mean_reward" type="float32" value="0.41463422775268555"/>
    <scalar name="learner.statistics.mean_abs_reward" type="float32" value="0.41463422775268555"/>
    <scalar name="learner.statistics.mean_squared_reward" type="float32" value="0.41463422775268555"/>
    <array name="learner.statistics.nonterminal_bounds" type="float32" shape="2">
      <data>eAFjAIMGewABRwDA</data>
    </array>
    <array name="learner.statistics.terminal_bounds" type="float32" shape="2">
      <data>eAFjAIMGewABRwDA</data>
    </array>
    <scalar name="learner.statistics.termination_rate" type="float32" value="0.4878048896789551"/>
    <scalar name="learner.statistics.idleness.static_rate" type="float32" value="0.0833333358168602"/>
    <scalar name="learner.statistics.idleness.step_count" type="float32" value="41.0"/>
    <scalar name="learner.statistics.idleness.mean_reward" type="float32" value="0.42099684476852417"/>
    <scalar name="learner.statistics.idleness.max_rest_length" type="float32" value="0.0"/>
    <array name="learner.statistics.idleness.waits" type="float32" shape="385 3">
      <data>eAHtwUERwCAQBMGRgASk3DqLtEhBRp75UIcHarphhraK9hRtBkmSJEkXGOEIR2hvIUm6zBe2H0ewBa8=</data>
    </array>
    <array name="learner.statistics.long_intervals" type="float32" shape="385 3">
      <data>eAHtwUERgEAQA8GRgAQeCEDCBiVIPyl8qIi4mm64Qx2h1lBvkCRJkrSBCTWhzlBrkCRt5nr4fSRsBW0=</data>
    </array>
    <scalar name="learner.statistics.burst_filter.unusual_rate" type="float32" value="0.0"/>
    <scalar name="learner.statistics.burst_filter.credit" type="float32" value="1.0"/>
    <scalar name="learner.statistics.burst_filter.out_of_range_frames" type="float32" value="0.0"/>
    <scalar name="learner.statistics.overrides.override_rate" type="float32" value="0.0"/>
    <scalar name="learner.statistics.overrides.off_policy_rate" type="float32" value="0.0"/>
    <array name="learner.units" type="int32" shape="25">
      <data>eAFjZGBgYGRgYGBkYGBgZKANAAAB3AAF</data>
    </array>
    <array name="learner.table.action_values" type="float32" shape="25 4">
      <data>eAErenvZngEIzGLn2jMAwdyLgfZFby/bM0DBuRcaDgxA8CJnq/3cixftRR5y2xe9vWzfa7Xcfu7Fi/YMo4CqAADVABcP</data>
    </array>
    <array name="learner.table.action_counts" type="float32" shape="25 4">
      <data>eAHtwUEBwDAQArA4A2lIOakzsWcTriysLChXFhaUhZaFlivK6vnVB+/oCls=</data>
    </array>
    <array name="learner.table.demonstration_counts" type="float32" shape="25 4">
      <data>eAFjGAWDCgAAAZAAAQ==</data>
    </array>
    <array name="learner.table.action_mask" type="float32" shape="25 4">
      <data>eAHtwTEBADAQAyGcnbVIfxMdCywWi8VisVgsFovFYrFYvqcOJ58L8Q==</data>
    </array>
    <array name="learner.table.state_values" type="float32" shape="25 2">
      <data>eAErenvZ3uD9T/uit5fti5p/2J97oeEQleriUPT2sv0u3X/2DEMEAACQsxFc</data>
    </array>
    <array name="learner.table.visit_counts" type="float32" shape="25">
      <data>eAFjYEhwZGAIcGRgKHBkYFjgyEADAAD8EALF</data>
    </array>
    <array name="learner.table.visited_states" type="int32" shape="25">
      <data>eAFjYmBgYGZgYGBkoB0AAAKoAAc=</data>
    </array>
    <scalar name="learner.table.visited_count" type="int32" value="4"/>
    <scalar name="learner.table.sweep_cursor" type="int32" value="1"/>
    <scalar name="learner.table.mean_abs_td_error" type="float32" value="0.2978285849094391"/>
    <scalar name="learner.table.rollout_length" type="float32" value="2.0"/>
    <array name="learner.table.model.entries" type="float32" shape="25 4 16">
      <data>eAHtwbFtHDEARNGfqAQBbGMLIGYChyxAiQHVwAqmBhXgHq4P0qEjp+rDwgnYA+21CzD4HkSAweYUcYrAhoi7CKKfX35ojlbBZhGxiLhQ+qE5WoUIbLBZRHwyRBDx4LfnJ8/RKmAWEYuIC6UfmqNVwCwiFhFELKLSb5qjVYjA5hSxsCGCiLuID6UfmqNVsFlELCIulH5ojlYBs4hYRFwo/dAcrYINEX8VQcQpgqj0m+ZoFTCLiEXEhdIPzdEq2IABs4i4iyCCiAe/vrxrjlYh4p8iLpR+aI5WwQabU8TKEPGb0g/N0SqfzCLiwWBziiD69v2r52gVMH+IOEUQsYhKv2mOViHizuZSBBgiHvz2/OQ5WmXbtm3btm3btm3btm3btu0/9QvCXWgd</data>
    </array>
    <scalar name="learner.table.model.randomness" type="float32" value="0.19617491960525513"/>
    <array name="episode.observation.vector" type="float32" shape="1">
      <data>eAFjYHBwAAAAxACB</data>
    </array>
    <array name="episode.observation.action_mask" type="bool" shape="4">
      <data>eAEBBAD7/wEBAQEADgAF</data>
    </array>
    <scalar name="episode.location.unit_index" type="int32" value="3"/>
    <scalar name="episode.location.is_exact" type="bool" value="1"/>
    <array name="episode.action_index" type="float32" shape="1">
      <data>eAFjYHBwAAAAxACB</data>
    </array>
    <array name="episode.tally.credited" type="float32" shape="1">
      <data>eAFjYHBwAAAAxACB</data>
    </array>
    <array name="episode.tally.margin" type="float32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <scalar name="episode.is_overridden" type="bool" value="0"/>
    <scalar name="episode.is_demonstration" type="bool" value="0"/>
    <scalar name="episode.action_value" type="float32" value="1.6392093896865845"/>
    <scalar name="episode.uncertainty" type="float32" value="0.019617492333054543"/>
    <scalar name="episode.curiosity" type="float32" value="0.0"/>
    <scalar name="episode.reward" type="float32" value="0.0"/>
    <scalar name="episode.duration" type="float32" value="0.0"/>
    <scalar name="episode.in_episode" type="bool" value="1"/>
    <scalar name="episode.has_decision" type="bool" value="1"/>
    <scalar name="episode.episode_return" type="float32" value="0.0"/>
    <scalar name="episode.static_run.length" type="float32" value="1.0"/>
    <scalar name="episode.static_run.excess_length" type="float32" value="0.0"/>
    <scalar name="episode.static_run.idle_length" type="float32" value="0.0"/>
    <scalar name="episode.static_run.previous_reward" type="float32" value="0.0"/>
    <scalar name="episode.static_run.previous_seconds" type="float32" value="0.05000000074505806"/>
    <array name="episode.static_run.previous_contexts" type="int32" shape="2">
      <data>eAFjZmBgYGZkYAAAAC8ACA==</data>
    </array>
    <array name="episode.static_run.entry_contexts" type="int32" shape="2">
      <data>eAFjAAImRgYGAAATAAQ=</data>
    </array>
    <scalar name="episode.static_run.has_entry" type="bool" value="0"/>
    <scalar name="episode.replay_index" type="int32" value="-1"/>
    <scalar name="key" type="uint32" value="512524453"/>
    <scalar name="stats.td_error" type="float32" value="-1.1920928955078125e-07"/>
    <scalar name="stats.value" type="float32" value="1.6556837558746338"/>
    <scalar name="stats.uncertainty" type="float32" value="0.02507406286895275"/>
    <scalar name="stats.curiosity" type="float32" value="0.0"/>
    <scalar name="stats.plan_length" type="float32" value="5.0"/>
    <scalar name="stats.model_error" type="float32" value="0.0"/>
    <scalar name="stats.units" type="int32" value="4"/>
    <scalar name="stats.steps" type="int32" value="41"/>
    <scalar name="stats.episodes" type="int32" value="20"/>
    <scalar name="stats.discarded" type="int32" value="0"/>
    <scalar name="stats.last_return" type="float32" value="0.0"/>
    <scalar name="stats.mean_return" type="float32" value="0.9082468152046204"/>
  </state>
</verve>
