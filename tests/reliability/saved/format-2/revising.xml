<?xml version='1.0' encoding='UTF-8'?>
<verve format="2" kind="revising" learning="true">
  <settings>
    <setting name="criterion" value="evidence"/>
    <setting name="method" value="q-learning"/>
    <setting name="capacity" value="4096"/>
    <setting name="memory" value="2048"/>
    <setting name="horizon" value="10.0"/>
    <setting name="decision_interval" value="0.05"/>
    <setting name="step_size" value="0.4"/>
    <setting name="replays" value="2"/>
    <setting name="exploration" value="1.0"/>
  </settings>
  <sensors seen="100">
    <dict>
      <continuous name="x"/>
      <continuous name="noise" low="-1000000.0" high="1000000.0"/>
      <discrete name="door" size="3">
        <option name="shut"/>
        <option name="ajar"/>
        <option name="open"/>
      </discrete>
    </dict>
  </sensors>
  <actions>
    <discrete size="2">
      <option name="left"/>
      <option name="right"/>
    </discrete>
  </actions>
  <state>
    <array name="regions.splits" type="float32" shape="4096 4">
      <data>eAHtwcEJwCAUBbA3UUew8MGLE3kUJ2+vriBJkvXmN57eklk57MphVwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAALjSB+ubA/0=</data>
    </array>
    <array name="regions.rules" type="float32" shape="4096 5 1 2">
      <data>eAHtwT8rxHEAB+CPDCxKCvcKbPIG9P1139/N3oI/q03ZZRApKYazkM6i7K5uUG603iClbDZlVAZvw/A8z+BmoVn7PW1ysNfLx7iXdGpyXC/3xuWrMyk/15t19f6lLm0/Nd9n+yWZbpPFNul3k9k6M9wtg4d+ebv67B4Om3q+cTuqW3dNMtcmR23y2k3W62Rlp0y9n5TH5+U6P7qoAQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACAf+gPDXAqbw==</data>
    </array>
    <array name="regions.accumulators" type="float32" shape="4096 1 2 11">
      <data>eAHtwbFKlQEcB9AfuNSUgpUgyDe6iD6A3Hv/d5ImH8HFLfS2RVFdnWrSrUlcHNxMXO4g3A8agtBBIvh8AF+gF6jBzcUe4JyTx41zb5z/M04yTkaVbNafZzv9u9W9wafJWSVNJU0l7aD7+Xy6NvzQu+rST7pKJnV5+ab/ce5F/frxcpiMKtmqZLN2vvzuz66e9za+L7fJt0pGtdKst4vvvw5ODv5W0lSyVclavXo91942b9t3vck0WRgmXc1fPG1v9p/U6cHuMDmt5LCSz3V93k2394+nS0czbQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAe+Af+Rzxe</data>
    </array>
    <array name="regions.observation_statistics" type="float32" shape="4096 4 3">
      <data>eAHtwT8rxHEcAOCfK4O60RtwsiApy02f7/2im5jFbbdQXoDpSuENYDAwGGwysFkMvwzCC6DuUicGYVHS5c8rMFue59mtTkXRXovF26eYXijSYKUULzdfkf1ha/XyfPxzPeYmOzH01or741J8NHqxv7mdqpVGnA3UU+dgOL96PKr1dw/zu4sizZRbUY/n2Bmdj+vlLEbGvqPcPYm+5kTaWGrHT282X9l7rz2cvuYZAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAP/qF5//N5k=</data>
    </array>
    <array name="regions.bonus_values" type="float32" shape="4096 1 2">
      <data>eAHtwQEBAAAAgJD+r+4IAgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAagAAAAQ==</data>
    </array>
    <scalar name="regions.size" type="int32" value="3"/>
    <scalar name="regions.value_offset" type="float32" value="0.0"/>
    <scalar name="regions.bonus_offset" type="float32" value="0.0"/>
    <array name="replay.rows" type="float32" shape="2048 10">
      <data>eAHtwYvXnlV95vGvOqCOIEINtkoF2QpSwTpqbYE8+xroVPEwiAqickNV5FQ7jrQjVmbcvcCCIIfCHYJQFOUUMQoIJZAdDjejRAgg50KgIBIiWKEECAchwDOz9pr1rCd5X/6AWev3+fB/pVrE//OZNacP2+yxZ2YGK9UisMBa9HeP6PIjf5Z5SVaqRd8+78jhwDMfmsssUi2isXb94VL97K9GGSzWYqVaBBZYx7z3OL3t2g9lGosJi8bqu7G22PCM4cYTr89ggcWUVItorPddd/LwlU/+XaaxmJJqEVhgvfKj83T2WQsyjcWERWP13Vj/a9s1eqA7bAQWWExJtYjGuuDaC/SBe48bgQUWU1ItAgusP3rjsuH6F+ZlZrBorL4b63sLrtHGpz6SmUWqRTTWRm+/Xb86dWFmFqkWgQXW0ZfcqRc3vyCDxaysvhvrE4/epR0eWZDBYh2pFtFYf3D4i8MTB12emcFKtQgssL7gK3TLoXtkZrBorL4ba68rTxmeX/FUprGYkmoRjfXTH96ugz78jkxjMWGlWgQWWOsfddrwF6MjMlhgMYPVd2Pd9vZzh9XbX53BAospqRbRWLt8aLn2+sczM43FhJVqEVhgHfCqR4cFh+w0FyywmMHqu7E2PenI4RuHrMw0FlNSLaKxDj7spGGfZ5eMwAKLCSvVIrDAetkZT2uLR+7MvCSr78Z67wYPDpvNuXUEFutItYjGOnL7BcOrXvZUZhapFoEF1tXDCXrDg6dkGosJi8bqu7Guvey2YZtdlmcaiympFtFY31lz9/D0RofMBQsspqRaBBZYm+57vNa85YMZLLCYsGisvhvrhj1P01nveVMGCyympFpEY72wyQXDH219S6axmJJqEVhgaf1Fww4r78xggcUMVt+N9f5HvzeUjw4ZLLCYkmoRjfXkXS9IJz6VwQKLCSvVIrDA2uf9Tw7v2+b0DBZYzGD13Vh3zlk2LPhizTQWU1ItorEW736hVl5xzYgZrFSLwALrub0f0/84+PC5NBYTFo3Vd2P9yVHf1VHrLRyBBRZTUi2isf72hueHc27eINNYTFipFoEF1v1/eJd23HfeiBksGqvvxtrzL5fqv59/T6axmJJqEY216KtXaq+fbD2isZiSahFYYD1/ww3DzRecnMFiLRaN1Xdjfep1l+rYDxyYmUWqRTTWO9+8ali19SWZWaRaBBZYb/31xdp1t8+PwAKLCYvG6rux1mx8pj633VmZxmJKqkU01ud3uUqrbz1nBBZYTEm1CCywDljv2eGZq2vmJVl9N9bjGx0/XLj4oAwWWExJtYjG2vyAR4fvfub4TGMxJdUisMDqzn9Wr+hPHYEFFhMWjdV3Yz386cXD5kf8TQYLLKakWkRjLT/0ei36T2+eCxZYTFipFoEF1h0Lfz286VNnZ7DAYsKisfpurJ9+9hnttNkTmVmkWkRjHfncMm06fmUGi3WkWgQWWOftdI3+64dvyrwkq+/G2unufxvS//xdZhapFtFYF559jva4+TeZGaxUi8ACa70f3axnb9s1gwUWExaN1XdjdbedrY21PNNYTEm1iMbqv3+pHnz78yMaiwkr1SKwwNptgxV6y7/+LtNYTFg0Vt+NdcW8bw637zFksMBiSqpFNNY/XbZ6uPThhSOwWEeqRWCBdfpedw8P7/DFTGMxg9V3Y22x9026aNW3dgQLLKakWkRjbfj6G7TfR17INBZTUi0CC6z0/qv04hdPyLwkq+/G2u01Vw5Lf3zgiFmkWkRjbfXApbr/qIVzwWItVqpFYIF13vee1ZrlN4xoLCYsGqvvxlq0yx3Dqj9/egQWWExJtYjGOmLR6uFN5zySwQKLKakWgQXWsst/rB8sXzCisZjB6rux3r33Ur1ql0UZLNaRahGNdfVzS4ft7jw+M4tUi8AC66mLr1Te9bAMFlhMWDRW3431Nwv/XR87509GNBZTUi2isdbnmOGDD50yl8ZiSqpFYIH1miU36txurxFYYDFh0Vh9N9amr3x+2PmQOzKNxZRUi2isB993ioab7shgsY5Ui8AC67c7naI/X/+hDBazsvpurEt/9Av9/hfHmVmkWkRjfe7eY3T+bedmsFhHqkVggdW97mS9/7UXZF6S1XdjbfHRa/XhFcdnsFhHqkU01lb1qmHv5SdkZpFqEVhg3bfZY8OXDtwo01jMYPXdWDvveOXwhp3HGSywmJJqEY210XZPiqs/lJnBSrUILLC+td1DOqPkDBZYTFg0Vt+Ndci+v9Wzf/XeTGMxJdUiGmuT75yqp95w6YjGYkqqRWCBtcGOS7Tpx5dmsJiV1XdjfXCTh4aL3vhMBot1pFpEY62+80Zt/tPzRmCxFivVIrDAWu+UpUO3/uIMFljMYPXdWEv3P2F42z6XZRqLKakW0Vhzdrtt+OVfX5fBAospqRaBBdbh5x47PPeJV88FCyxmsPpurEUHXKcDH/pdBgsspqRaRGMt2v83+scv3J+ZwUq1CCywfrBsiXZ7w7GZxmLCorH6bqz7d79xeP2et2YaiympFtFY77x65fDkLo9nGosJK9UisMDaa+d/0V+fd3oGi1lZfTfWZq9dpWfvWpyZRapFNFb/zWO15aELM7NItQgssO647sFho/ccOGIGi8bqu7Hmb//PwzX3Ls7MItUiGuutr5mvhxd/JDOLVIvAAuukM38zXHXth0bMYNFYfTfWhWt+M7xuybUZLNaRahGN9dm7HxqOfmJ1Bou1WKkWgQXW9kuu05wFH85gMSur78Y6cf4/D7f//I0ZLNaRahGNtertx+jFw3bLNBYTVqpFYIG19NY6fGL3RSOwwGIGq+/Get0/PDBsdc+NmcZiSqpFNNbLXn7J8OkFB2WwwGJKqkVggbXhPTfp3P1OyDQWExaN1Xdj/cOi+4cDnzg801hMSbWIxvrag6cN/2Gb12SwwGJKqkVggXXDK+4d1px9RQYLLGaw+m6sDY5Zods/+54RjcWUVItorNG7Ltbf3/brDBZYTFipFoEF1s+vuEJz7r46gwUWExaN1XdjjQ4+VUfetyaDBRZTUi2isc5+7ILh/HfNzzQWU1ItAgusLx1w+XD+z/fOYIHFDFbfjTX++sXa47AXMo3FlFSLaKw53616bMlFmcZiwkq1CCywPvXUci197OgMFlhMWDRW34115h2rh8VnvSqDBRZTUi2isW7e8vnhg5ddm2ksJqxUi8AC66hV5w7pL7+WmcGisfpurN3WmzccufCyucwi1SIa6/vbLNHf3v94Bot1pFoEFljH3XrK8Kf7/VtmBovG6ruxWHaTnli2NDOLVItorPc++chw4v2PZ2aRahFYYB180C3aft/fZRqLCYvG6rux9v2z76t/7fEjGospqRbRWMsOOm446bNXjWgspqRaBBZYKy6ZN1y4/+oMFlhMWDRW3421euUvhm//ZP4ILNaRahGN9a3dnh423WK9DBbrSLUILLC+/uqnteF/+c8ZLLCYsGisvhvr808tGX5+9coMFlhMSbWIxlp/2ePa9oAXRjQWE1aqRWCBdcX2Dwy/OmL9uTQWM1h9N9bV8zx85N2rMo3FlFSLaKyL59yhr/zxcyOwwGJKqkVggbXfv/9Irz35ohFYzMrqu7F+cnwd2OThEVisI9UiGuuseau14KhbRswi1SKwwDr160uH1fPnZ2awaKy+G2vvoxbo0HmPZ2aRahGNteUfrtEvRyszM1ipFoEF1rv+9Bf65tv2yjQWExaN1Xdj3aNj9LPPfTqDBRZTUi2isX56yxXDaJ+dM43FlFSLwALr3qdv0v/e+vhMYzFh0Vh9N9Y7jjpmWLnNyZnGYkqqRTTWnE0XD3Pmr8nMItUisMB6Yt/TtPzdd2WwwGLCorH6bqzPnfQvOuMt12SwwGJKqkU01uL9rxlWfOQDc5nBSrUILLAePeNIffL6PoPFWiwaq+/G2mvHFXr1qpUjGospqRbRWM/88VXDrlvPz2CBxYSVahFYYH163hHDl05cmcFiLRaN1XdjvenMB4fLNrstM4tUi2is3/v4Hfrk7qdnZrBSLQILrC2PeGLYdv93ZBqLGay+G+uS+7+rVz7wcKaxmJJqEY31jh/fpz332XYHGosJK9UisMD68rWna/SNRzNYYDFh0Vh9N9ajL5wy/P6ep41oLKakWkRjfWzjRfrM3GMzs0i1CCyw7l5+ufZb8+0MFmuxaKy+G+v3tjtpWHHRihFYYDEl1SIaa9noPl30hX4EFlhMWKkWgQXWN7b/lY6+cGWmsZjB6ruxvrzTacNTr78vg8U6Ui2isY792AId8uKXMlisxUq1CCywtuqPH7588M8yWGAxYdFYfTfWN/d7ZvjUZt8ZMYtUi2isTU97bviDLW8YgcVarFSLwALr+2vOHs468pIMFmuxaKy+G2uHV68avpq3m8ssUi2isf5+43/VV7696wgs1mKlWgQWWC/ufpFW1A0zWGAxYdFYfTfWcf/xn7TV0YsyjcWUVItoLJ33Q33tl4/tQGMxJdUisMC67avnDb8842OZGSwaq+/Gevd1D2t06amZWaRaRGPt+ti39OtD52caiympFoEF1rIr7tHH/+LozEuy+m6sN2/4A330v12ewWIdqRbRWJt0C4frv353ZgYr1SKwwHrFbx/QvKtWzgWLtVg0Vt+NdfjLXxj+bJtnMo3FlFSLaKx7NrtTb91sSWYWqRaBBdbm7zxjOOjl284FixBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQgghhBBCCCGEEEIIIYQQQvj/0P8B/Vl+FA==</data>
    </array>
    <scalar name="replay.newest_index" type="int32" value="211"/>
    <scalar name="replay.size" type="int32" value="212"/>
    <scalar name="sweep.number" type="int32" value="65"/>
    <scalar name="sweep.start_index" type="int32" value="202"/>
    <scalar name="sweep.segment_count" type="int32" value="26"/>
    <scalar name="sweep.segment_index" type="int32" value="11"/>
    <scalar name="errors.squared" type="float32" value="26.682083129882812"/>
    <scalar name="errors.impact" type="float32" value="68.27872467041016"/>
    <scalar name="errors.signed" type="float32" value="-3.2168030738830566"/>
    <scalar name="errors.offset_sensitivity" type="float32" value="89.78128814697266"/>
    <scalar name="errors.bonus_signed" type="float32" value="0.0"/>
    <scalar name="previous_errors.squared" type="float32" value="32.532230377197266"/>
    <scalar name="previous_errors.impact" type="float32" value="83.98893737792969"/>
    <scalar name="previous_errors.signed" type="float32" value="-2.3733267784118652"/>
    <scalar name="previous_errors.offset_sensitivity" type="float32" value="112.35346984863281"/>
    <scalar name="previous_errors.bonus_signed" type="float32" value="0.0"/>
    <array name="exploration.observation_statistics.mean" type="float32" shape="3">
      <data>eAFjQAIAAAwAAQ==</data>
    </array>
    <array name="exploration.observation_statistics.deviation" type="float32" shape="3">
      <data>eAFjQAIAAAwAAQ==</data>
    </array>
    <array name="exploration.observation_statistics.offset_sum" type="float32" shape="3">
      <data>eAE7x3vMcc71eCcGhn1OACRLBPc=</data>
    </array>
    <array name="exploration.observation_statistics.distance_sum" type="float32" shape="3">
      <data>eAH7fWGh85zr8U4MDPucAC1oBcQ=</data>
    </array>
    <array name="exploration.autocorrelation.observation" type="float32" shape="3">
      <data>eAGT11u4P5NJx4aBocEeABdEA0A=</data>
    </array>
    <array name="exploration.autocorrelation.direction" type="float32" shape="3">
      <data>eAFjYGjYz8DQsJ+BocEeABO9Az4=</data>
    </array>
    <array name="exploration.autocorrelation.product_sum" type="float32" shape="3">
      <data>eAFjYGg6xMDQd4iBIecQABSqA8M=</data>
    </array>
    <array name="exploration.autocorrelation.weights" type="float32" shape="3">
      <data>eAFjQAIAAAwAAQ==</data>
    </array>
    <scalar name="exploration.window_count" type="float32" value="212.0"/>
    <scalar name="exploration.bonus_weight" type="float32" value="0.0"/>
    <scalar name="exploration.has_searched" type="bool" value="0"/>
    <scalar name="exploration.has_reward_event" type="bool" value="1"/>
    <scalar name="exploration.decay_steps" type="float32" value="212.0"/>
    <scalar name="rewards.outlier_filter.max_accepted_magnitude" type="float32" value="1.0"/>
    <scalar name="rewards.outlier_filter.last_outlier_magnitude" type="float32" value="0.0"/>
    <scalar name="rewards.latest" type="float32" value="0.0"/>
    <scalar name="rewards.has_latest" type="bool" value="1"/>
    <scalar name="rewards.mean" type="float32" value="0.5319148898124695"/>
    <scalar name="period" type="float32" value="0.05000000074505806"/>
    <array name="long_intervals" type="float32" shape="385 3">
      <data>eAHtwcFtW1EQBMFOQDHNik5EoXQIjsNRORRfjPmXBR4+QfsiVsHvBzWf1M9PylCGI0MZVoYylOEyPM2wMpThFkMZdkMZVoYy3GJYGcqwG1aGMpThyLAylGFlKMPKsJrhFkMZynBkeJrhyLAylOHlDCtDGY4MZVgZjgyX4chQht1QhpVhZVgZ7hnOhjKUYTeU4SUM/5ThyFCGI8ORoQxnw8sZjgzlUIZ7hsuwMpThvzG8hKEMR4aVYWU4MjzNUIbd8BrDZSjDLYZ7ht1QhjKUoQyXoQyXoQzlsDKUYWUoQxmeZrhnuMVwGcpQhvp6UL8evL29vb19Ex8/+OsPk7dNug==</data>
    </array>
    <scalar name="idleness.static_rate" type="float32" value="0.003521127626299858"/>
    <scalar name="idleness.step_count" type="float32" value="141.0"/>
    <scalar name="idleness.mean_reward" type="float32" value="0.5281690955162048"/>
    <scalar name="idleness.max_rest_length" type="float32" value="0.0"/>
    <array name="idleness.waits" type="float32" shape="385 3">
      <data>eAHtwcFtW1EQBMFOQDHNik5EoXQIjsNRORRfjPmXBR4+QfsiVsHvBzWf1M9PylCGI0MZVoYylOEyPM2wMpThFkMZdkMZVoYy3GJYGcqwG1aGMpThyLAylGFlKMPKsJrhFkMZynBkeJrhyLAylOHlDCtDGY4MZVgZjgyX4chQht1QhpVhZVgZ7hnOhjKUYTeU4SUM/5ThyFCGI8ORoQxnw8sZjgzlUIZ7hsuwMpThvzG8hKEMR4aVYWU4MjzNUIbd8BrDZSjDLYZ7ht1QhjKUoQyXoQyXoQzlsDKUYWUoQxmeZrhnuMVwGcpQhvp6UL8evL29vb19Ex8/+OsPk7dNug==</data>
    </array>
    <scalar name="static_run.length" type="float32" value="0.0"/>
    <scalar name="static_run.excess_length" type="float32" value="0.0"/>
    <scalar name="static_run.idle_length" type="float32" value="0.0"/>
    <scalar name="static_run.previous_reward" type="float32" value="0.0"/>
    <scalar name="static_run.previous_seconds" type="float32" value="0.05000000074505806"/>
    <array name="static_run.previous_contexts" type="int32" shape="3">
      <data>eAFjYmBguMkABIwMDAAG7wDd</data>
    </array>
    <array name="static_run.entry_contexts" type="int32" shape="3">
      <data>eAFjYmBguMkABIwMDAAG7wDd</data>
    </array>
    <scalar name="static_run.has_entry" type="bool" value="1"/>
    <array name="episode.action.indices" type="int32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <array name="episode.action.remaining_repeats" type="int32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <array name="episode.tally.credited" type="float32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <array name="episode.tally.margin" type="float32" shape="1">
      <data>eAFjAAIAAAQAAQ==</data>
    </array>
    <scalar name="episode.is_overridden" type="bool" value="0"/>
    <scalar name="episode.reward" type="float32" value="0.0"/>
    <scalar name="episode.seconds" type="float32" value="0.0"/>
    <scalar name="episode.q_value" type="float32" value="1.4951503276824951"/>
    <scalar name="episode.influence" type="float32" value="1.9950125217437744"/>
    <scalar name="episode.in_episode" type="bool" value="1"/>
    <scalar name="episode.has_decision" type="bool" value="1"/>
    <scalar name="key" type="uint32" value="2462724066"/>
    <scalar name="stats.td_error" type="float32" value="1.516863226890564"/>
    <scalar name="stats.impasse" type="bool" value="1"/>
    <scalar name="stats.rules" type="int32" value="6"/>
    <scalar name="stats.exploration" type="float32" value="0.738916277885437"/>
    <scalar name="stats.searching" type="bool" value="0"/>
    <scalar name="stats.steps" type="int32" value="141"/>
    <scalar name="stats.episodes" type="int32" value="70"/>
    <scalar name="stats.discarded" type="int32" value="0"/>
  </state>
</verve>
