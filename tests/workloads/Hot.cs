// What Hot.java does. Usage: Hot MILLISECONDS [MODE]

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Work;

class Hot
{
    static long sink;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Leaf(int count)
    {
        long sum = 0;
        for (int i = 0; i < count; i++) sum = sum * 31 + (i ^ sum >> 7); // the hot line
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Heavy() => Leaf(30000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Light() => Leaf(10000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Split()
    {
        sink += Heavy(); // the heavy call
        sink += Light();
    }

    class Shelf<T> where T : IComparable<T>
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public void Sort(List<T> items)
        {
            try { items.Sort((a, b) => a.CompareTo(b)); }
            finally { items.Reverse(); }
        }
    }

    static Action<long> Emit(string name)
    {
        var method = new DynamicMethod(name, null, [typeof(long)]);
        var code = method.GetILGenerator();
        var again = code.DefineLabel();
        code.MarkLabel(again);
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Ldc_I8, 1L);
        code.Emit(OpCodes.Sub);
        code.Emit(OpCodes.Dup);
        code.Emit(OpCodes.Starg_S, (byte)0);
        code.Emit(OpCodes.Brtrue, again);
        code.Emit(OpCodes.Ret);
        return method.CreateDelegate<Action<long>>();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Run(Action<long> job)
    {
        for (var clock = Stopwatch.StartNew(); clock.ElapsedMilliseconds < 30;) job(100000);
    }

    static void callB(int number) => Run(Emit($"b{number}"));
    static void callC(int number) => Run(Emit($"c{number}"));
    [MethodImpl(MethodImplOptions.NoOptimization)]
    static void callKept(Action<long> job) => Run(job);

    static void Jobs()
    {
        var kept = Emit("kept");
        for (int number = 100; number < 140; number++)
        {
            if (number % 2 == 0) callB(number); else callC(number);
            for (int i = 0; i < 3; i++) { GC.Collect(); GC.WaitForPendingFinalizers(); }
            callKept(kept);
        }
    }

    static void Main(string[] args)
    {
        if (args[^1] == "jobs") { Jobs(); return; }
        var words = Enumerable.Range(0, 2000).Select(it => (it * 7919 % 2003).ToString()).ToList();
        var clock = Stopwatch.StartNew();
        Console.WriteLine("ready");
        while (clock.ElapsedMilliseconds < long.Parse(args[0]))
        {
            if (args[^1] == "wait") System.Threading.Thread.Sleep(-1);
            else if (args.Length > 1) new Shelf<string>().Sort(words);
            else Split();
        }
    }
}
