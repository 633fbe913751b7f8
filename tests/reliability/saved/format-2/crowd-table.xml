<?xml version='1.0' encoding='UTF-8'?>
<verve format="2" kind="agent" learning="true">
  <settings>
    <setting name="architecture" value="rl"/>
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
    <discrete size="8"/>
  </sensors>
  <actions>
    <discrete size="2">
      <option name="left"/>
      <option name="right"/>
    </discrete>
  </actions>
  <state>
    <scalar name="learner.statistics.outlier_filter.max_accepted_magnitude" type="float32" value="1.0"/>
    <scalar name="learner.statistics.outlier_filter.last_outlier_magnitude" type="float32" value="0.0"/>
    <scalar name="learner.statistics.mean_interval" type="float32" value="0.05000000074505806"/>
    <scalar name="learner.statistics.step_count" type="float32" value="82.0"/>
    <scalar name="learner.statistics.positive_count" type="float32" value="70.0"/>
    <scalar name="learner.statistics.mean_reward" type="float32" value="0.8536584377288818"/>
    <scalar name="learner.statistics.mean_abs_reward" type="float32" value="0.8536584377288818"/>
    <scalar name="learner.statistics.mean_squared_reward" type="float32" value="0.8536584377288818"/>
    <array name="learner.statistics.nonterminal_bounds" type="float32" shape="2">
      <data>eAFjAIMGewABRwDA</data>
    </array>
    <array name="learner.statistics.terminal_bounds" type="float32" shape="2">
      <data>eAFjAIMGewABRwDA</data>
    </array>
    <scalar name="learner.statistics.termination_rate" type="float32" value="0.5"/>
    <scalar name="learner.statistics.idleness.static_rate" type="float32" value="0.0357142835855484"/>
    <scalar name="learner.statistics.idleness.step_count" type="float32" value="82.0"/>
    <scalar name="learner.statistics.idleness.mean_reward" type="float32" value="0.8489447832107544"/>
    <scalar name="learner.statistics.idleness.max_rest_length" type="float32" value="0.0"/>
    <array name="learner.statistics.idleness.waits" type="float32" shape="385 3">
      <data>eAHtwTEVwCAUBMEtKbF0KIoAhFBGXmTQ5H0RsDPwhvKE0kNZQZIkSdIBvlDaQJJ0iTn4bfz8BO4=</data>
    </array>
    <array name="learner.statistics.long_intervals" type="float32" shape="385 3">
      <data>eAHtwVEVABAQAMENo8hdMhGEEEIEsfx4F4KdgR2UEZQelBVIkiRJekBLSkskSZ+YyXUANVkFRw==</data>
    </array>
    <scalar name="learner.statistics.burst_filter.unusual_rate" type="float32" value="0.0"/>
    <scalar name="learner.statistics.burst_filter.credit" type="float32" value="1.0"/>
    <scalar name="learner.statistics.burst_filter.out_of_range_frames" type="float32" value="0.0"/>
    <scalar name="learner.statistics.overrides.override_rate" type="float32" value="0.0"/>
    <scalar name="learner.statistics.overrides.off_policy_rate" type="float32" value="0.0"/>
    <array name="learner.units" type="int32" shape="8">
      <data>eAFjZGBgYGRgYGBkYGBgZMAEAACIAAU=</data>
    </array>
    <array name="learner.table.action_values" type="float32" shape="8 2">
      <data>eAEz2nTEPszuml2Y3TW7rL2r7X1899kbdT2yYwCCq/M+2DMQAACOkg1d</data>
    </array>
    <array name="learner.table.action_counts" type="float32" shape="8 2">
      <data>eAGFwYEAACAQALGh3RuEElIIIYbQxh2KYg9rKIozPh7zHAUV</data>
    </array>
    <array name="learner.table.demonstration_counts" type="float32" shape="8 2">
      <data>eAFjoBAAAABAAAE=</data>
    </array>
    <array name="learner.table.action_mask" type="float32" shape="8 2">
      <data>eAGFwQEBAAAIwyCardqjG0FgsVgsFovF8jgc1wX5</data>
    </array>
    <array name="learner.table.state_values" type="float32" shape="8 2">
      <data>eAFjoBAAAABAAAE=</data>
    </array>
    <array name="learner.table.visit_counts" type="float32" shape="8">
      <data>eAFjYGBxYmA44MjAwOLEwMDhxIAGACyfAdg=</data>
    </array>
    <array name="learner.table.visited_states" type="int32" shape="8">
      <data>eAFjYmBgYGZgYGBkwA4AAMwABw==</data>
    </array>
    <scalar name="learner.table.visited_count" type="int32" value="4"/>
    <scalar name="learner.table.sweep_cursor" type="int32" value="0"/>
    <scalar name="learner.table.mean_abs_td_error" type="float32" value="0.3815879225730896"/>
    <scalar name="learner.table.rollout_length" type="float32" value="0.0"/>
    <array name="episode.observation.vector" type="float32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <array name="episode.observation.action_mask" type="bool" shape="2">
      <data>eAEBAgD9/wEBAAUAAw==</data>
    </array>
    <scalar name="episode.location.unit_index" type="int32" value="0"/>
    <scalar name="episode.location.is_exact" type="bool" value="0"/>
    <array name="episode.action_index" type="float32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <array name="episode.tally.credited" type="float32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <array name="episode.tally.margin" type="float32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <scalar name="episode.is_overridden" type="bool" value="0"/>
    <scalar name="episode.is_demonstration" type="bool" value="0"/>
    <scalar name="episode.action_value" type="float32" value="0.0"/>
    <scalar name="episode.uncertainty" type="float32" value="0.0"/>
    <scalar name="episode.curiosity" type="float32" value="0.0"/>
    <scalar name="episode.reward" type="float32" value="0.0"/>
    <scalar name="episode.duration" type="float32" value="0.0"/>
    <scalar name="episode.in_episode" type="bool" value="0"/>
    <scalar name="episode.has_decision" type="bool" value="0"/>
    <scalar name="episode.episode_return" type="float32" value="0.0"/>
    <scalar name="episode.static_run.length" type="float32" value="0.0"/>
    <scalar name="episode.static_run.excess_length" type="float32" value="0.0"/>
    <scalar name="episode.static_run.idle_length" type="float32" value="0.0"/>
    <scalar name="episode.static_run.previous_reward" type="float32" value="0.0"/>
    <scalar name="episode.static_run.previous_seconds" type="float32" value="0.0"/>
    <array name="episode.static_run.previous_contexts" type="int32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="episode.static_run.entry_contexts" type="int32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <scalar name="episode.static_run.has_entry" type="bool" value="0"/>
    <scalar name="episode.replay_index" type="int32" value="-1"/>
    <array name="episode.trace.states" type="int32" shape="12">
      <data>eAFjIBEAAAAwAAE=</data>
    </array>
    <array name="episode.trace.actions" type="int32" shape="12">
      <data>eAFjIBEAAAAwAAE=</data>
    </array>
    <array name="episode.trace.eligibility" type="float32" shape="12">
      <data>eAFjIBEAAAAwAAE=</data>
    </array>
    <scalar name="key" type="uint32" value="2396252563"/>
    <scalar name="stats.td_error" type="float32" value="-0.4606597423553467"/>
    <scalar name="stats.value" type="float32" value="1.5366880893707275"/>
    <scalar name="stats.uncertainty" type="float32" value="0.0"/>
    <scalar name="stats.curiosity" type="float32" value="0.0"/>
    <scalar name="stats.plan_length" type="float32" value="0.0"/>
    <scalar name="stats.model_error" type="float32" value="0.0"/>
    <scalar name="stats.units" type="int32" value="4"/>
    <scalar name="stats.steps" type="int32" value="82"/>
    <scalar name="stats.episodes" type="int32" value="41"/>
    <scalar name="stats.discarded" type="int32" value="0"/>
    <scalar name="stats.last_return" type="float32" value="2.0"/>
    <scalar name="stats.mean_return" type="float32" value="1.9248669147491455"/>
  </state>
  <bodies>
    <array name="slots.observation.vector" type="float32" shape="2 1">
      <data>eAFjYHBwYAACAALIAIE=</data>
    </array>
    <array name="slots.observation.action_mask" type="bool" shape="2 2">
      <data>eAEBBAD7/wEBAQEADgAF</data>
    </array>
    <array name="slots.location.unit_index" type="int32" shape="2">
      <data>eAFjZoAAAAAgAAQ=</data>
    </array>
    <array name="slots.location.is_exact" type="bool" shape="2">
      <data>eAEBAgD9/wEBAAUAAw==</data>
    </array>
    <array name="slots.action_index" type="float32" shape="2 1">
      <data>eAFjYGiwZwACAARDAMA=</data>
    </array>
    <array name="slots.tally.credited" type="float32" shape="2 1">
      <data>eAFjYGiwZwACAARDAMA=</data>
    </array>
    <array name="slots.tally.margin" type="float32" shape="2 1">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.is_overridden" type="bool" shape="2">
      <data>eAFjYAAAAAIAAQ==</data>
    </array>
    <array name="slots.is_demonstration" type="bool" shape="2">
      <data>eAFjYAAAAAIAAQ==</data>
    </array>
    <array name="slots.action_value" type="float32" shape="2">
      <data>eAEBCAD3/zkQ+z8yssQ/DgIDaw==</data>
    </array>
    <array name="slots.uncertainty" type="float32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.curiosity" type="float32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.reward" type="float32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.duration" type="float32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.in_episode" type="bool" shape="2">
      <data>eAFjZAAAAAQAAg==</data>
    </array>
    <array name="slots.has_decision" type="bool" shape="2">
      <data>eAFjZAAAAAQAAg==</data>
    </array>
    <array name="slots.episode_return" type="float32" shape="2">
      <data>eAFjYGiwZ2BgcAAABIMBAA==</data>
    </array>
    <array name="slots.static_run.length" type="float32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.static_run.excess_length" type="float32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.static_run.idle_length" type="float32" shape="2">
      <data>eAFjgAIAAAgAAQ==</data>
    </array>
    <array name="slots.static_run.previous_reward" type="float32" shape="2">
      <data>eAFjYGiwZ2BosAcABYIBfw==</data>
    </array>
    <array name="slots.static_run.previous_seconds" type="float32" shape="2">
      <data>eAEBCAD3/83MTD3NzEw9FWoERQ==</data>
    </array>
    <array name="slots.static_run.previous_contexts" type="int32" shape="2 2">
      <data>eAEFwQENAAAAwiA++3cWhiIUBwBmAAk=</data>
    </array>
    <array name="slots.static_run.entry_contexts" type="int32" shape="2 2">
      <data>eAFjAAFGBgZGBgYGRkYGBgAAKgAF</data>
    </array>
    <array name="slots.static_run.has_entry" type="bool" shape="2">
      <data>eAFjYAQAAAMAAg==</data>
    </array>
    <array name="slots.replay_index" type="int32" shape="2">
      <data>eAEBCAD3////////////I+QH+Q==</data>
    </array>
    <array name="slots.trace.states" type="int32" shape="2 12">
      <data>eAFFwaEBAAAIAyDm/v/ZYBDqFPWKeEERFIPxxqkTZwEHKAAg</data>
    </array>
    <array name="slots.trace.actions" type="int32" shape="2 12">
      <data>eAF1waEBADAMBCFu/6UrXkQVMiEn5IQQ8pfJPALYAAw=</data>
    </array>
    <array name="slots.trace.eligibility" type="float32" shape="2 12">
      <data>eAFjYGiwZyAJNNgrHPayZyASAACk0gLr</data>
    </array>
    <scalar name="first_slot" type="int32" value="0"/>
  </bodies>
</verve>
