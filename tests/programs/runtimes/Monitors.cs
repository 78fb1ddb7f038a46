using System;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

// A contended monitor. See contend.h.
static class Monitors
{
    static readonly object table = new object();
    static readonly object hasWork = new object();
    static readonly AutoResetEvent jobs = new AutoResetEvent(false);
    static long total;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void HoldSlowly()
    {
        lock (table)
            Thread.Sleep(10);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void WaitOften()
    {
        lock (table)
            total++;
    }

    static void IdleOnMonitor()
    {
        lock (hasWork)
            Monitor.Wait(hasWork);
    }

    static void GiveWork()
    {
        Thread.Sleep(20);
        lock (hasWork)
            Monitor.Pulse(hasWork);
        jobs.Set();
        Task.Run(() => Thread.Sleep(2)).Wait();
    }

    static void StartRepeating(Action step)
    {
        new Thread(() => {
            for (;;) {
                step();
                Thread.Sleep(1);
            }
        }) { IsBackground = true }.Start();
    }

    static void Main()
    {
        StartRepeating(HoldSlowly);
        StartRepeating(WaitOften);
        StartRepeating(WaitOften);
        StartRepeating(IdleOnMonitor);
        StartRepeating(() => jobs.WaitOne());
        StartRepeating(GiveWork);
        Console.WriteLine("ready");
        Console.In.ReadToEnd();
    }
}
