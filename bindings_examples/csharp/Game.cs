using System;

/// <summary>A bird has to flap through the gaps in a row of pipes.</summary>
static class Game
{
    const int FramesBetweenPipes = 20;

    static void Main()
    {
        var random = new Random(0);
        Func<float> sampleGap = () => 0.3f + 0.4f * (float)random.NextDouble();
        var bird = new NpcAgent(seed: 1);
        float height = 0.5f, velocity = 0, gap = sampleGap();
        int distance = FramesBetweenPipes, passed = 0, crashes = 0;
        var obs = new float[NpcAgent.SENSORS];
        var action = new float[NpcAgent.ACTIONS];
        for (int frame = 1; frame <= 4000; frame++)
        {
            bool atPipe = distance == 0;
            bool crashed = height < 0 || height > 1 || (atPipe && Math.Abs(height - gap) > 0.2f);
            if (atPipe && !crashed) { passed++; distance = FramesBetweenPipes; gap = sampleGap(); }

            obs[0] = height; obs[1] = velocity; obs[2] = distance; obs[3] = gap;
            float reward = crashed ? -1 : atPipe ? 1 : 0;
            bird.Update(obs, reward, crashed ? NpcAgent.End.Terminated : NpcAgent.End.GoesOn, action);

            velocity = action[0] == NpcAgent.OPTION_FLAP ? 0.03f : velocity - 0.01f;
            height += velocity;
            distance--;
            if (crashed) { crashes++; height = 0.5f; velocity = 0; distance = FramesBetweenPipes; }
            if (frame % 500 != 0) continue;
            Console.WriteLine("Frame {0}: passed {1}%", frame, 100 * passed / (passed + crashes));
            passed = crashes = 0;
        }
    }
}
