<?xml version='1.0' encoding='UTF-8'?>
<verve format="2" kind="q-learning" learning="true">
  <settings>
    <setting name="step_size" value="0.1"/>
    <setting name="n0" value="100.0"/>
    <setting name="discount" value="0.95"/>
  </settings>
  <sensors seen="100">
    <dict>
      <discrete name="x" size="5"/>
      <discrete name="y" size="2"/>
    </dict>
  </sensors>
  <actions>
    <discrete size="2">
      <option name="left"/>
      <option name="right"/>
    </discrete>
  </actions>
  <state>
    <array name="table.q" type="float32" shape="10 2">
      <data>eAE7e+aMbSL/PJtvmxXtDe/str0yydrWZNMvuzmvNtm+/cNuv95kkd3jpdI2eor9du5Os23i3C/YNnOJ2v9oqbZ5IPLajgENAADRYB2c</data>
    </array>
    <array name="table.visits" type="int32" shape="10">
      <data>eAFFwUEKAAAEALAdKEX5/28dbYXFoJEILMY7CIAAUw==</data>
    </array>
    <scalar name="table.state" type="int32" value="6"/>
    <scalar name="table.action" type="int32" value="1"/>
    <scalar name="table.expected" type="float32" value="0.5821916460990906"/>
    <scalar name="table.pending" type="bool" value="1"/>
    <scalar name="rewards.max_accepted_magnitude" type="float32" value="1.0"/>
    <scalar name="rewards.last_outlier_magnitude" type="float32" value="0.0"/>
    <scalar name="idleness.static_rate" type="float32" value="0.07926829159259796"/>
    <scalar name="idleness.step_count" type="float32" value="81.0"/>
    <scalar name="idleness.mean_reward" type="float32" value="0.49851906299591064"/>
    <scalar name="idleness.max_rest_length" type="float32" value="0.0"/>
    <array name="idleness.waits" type="float32" shape="385 3">
      <data>eAHtwTENgEAUBcEtKCiRggPunxKkUKEDaUihuTwskLAzcDdiL2ItYiniasSxEa14FZIkSZI+aOrE3JEk/cTZGR4JjwY9</data>
    </array>
    <scalar name="static_run.length" type="float32" value="0.0"/>
    <scalar name="static_run.excess_length" type="float32" value="0.0"/>
    <scalar name="static_run.idle_length" type="float32" value="0.0"/>
    <scalar name="static_run.previous_reward" type="float32" value="1.0"/>
    <scalar name="static_run.previous_seconds" type="float32" value="-1.0"/>
    <array name="static_run.previous_contexts" type="int32" shape="2">
      <data>eAFjZAACRgYGAAATAAM=</data>
    </array>
    <array name="static_run.entry_contexts" type="int32" shape="2">
      <data>eAFjZAACRgYGAAATAAM=</data>
    </array>
    <scalar name="static_run.has_entry" type="bool" value="1"/>
    <scalar name="key" type="uint32" value="2462723976"/>
    <scalar name="stats.td_error" type="float32" value="1.0238109827041626"/>
    <scalar name="stats.discarded" type="int32" value="0"/>
  </state>
</verve>
