using System;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using Optimops;
using static Program;

/// <summary>Prints the outcomes that test_behaviour.py expects.</summary>
internal static class Behaviour
{
    public static void Run(string[] args)
    {
        Views();
        Arguments();
        Threads();
        DuringACall();
    }

    private static void Step(Tensor weight, Tensor grad, float lr = 1) =>
        Operators.MultiSgdUpdate([weight], [grad], lr, 0);

    private static void Views()
    {
        float[] w = [0, 0, 0, 0, 0], g = [1, 2, 3, 4, 5];
        Tensor five = Tensor.Of(w), grad = Tensor.Of(g);
        Show("too large", () => five.View(2, 3));
        Show("product overflows", () => five.View(1L << 32, 1L << 32));
        Show("negative size", () => five.View(-1, -1));
        Show("scalar of nothing", () => Tensor.Of(new float[0]).View());
        Show("empty", () => five.View(long.MaxValue, 0).Shape[0]);
        Show("before the start", () => five.Strided([2], [-1]));
        Show("past the end", () => five.Strided([3], [2], 1));
        Show("reach overflows", () => five.Strided([5], [1L << 62]));
        Show("least stride", () => five.Strided([3], [long.MinValue], 4));
        Show("negative offset", () => five.Strided([], [], -1));
        Show("too few strides", () => five.Strided([1, 1], [1]));
        Show("shape is copied", () =>
        {
            long[] shape = [5];
            Tensor view = five.View(shape);
            shape[0] = 500;
            return view.Shape[0];
        });

        Show("overlap", () => Step(five.View(3), five.Strided([3], [1], 2)));
        Show("read-only overlap", () => Step(five, Tensor.Of(new ReadOnlyMemory<float>(w))));
        Show("read-only weight", () => Step(Tensor.Of(new ReadOnlyMemory<float>(w)), grad));
        Show("bound", () => Step(five, grad, -0.5f));
        Show("dtype", () => Step(Tensor.Of(new int[5]), grad));
        Show("block bytes", () => string.Join(' ', new long[] { 0, 1, 32, 33 }.Select(Tensor.Block8Bytes)));
        Show("blocks to nearest", () => Operators.EncodeBlock8(grad, Tensor.Of(new sbyte[33])));
        Show("after refusals", () => Text(w));
        Step(five.Strided([3], [-2], 4), Tensor.Of(new ReadOnlyMemory<float>(g, 1, 3)));
        Show("reversed", () => Text(w));
        Step(five.View(2), five.Strided([2], [0], 4));
        Show("one buffer", () => Text(w));

        byte[] bytes = GC.AllocateArray<byte>(9, pinned: true);
        nint odd = Marshal.UnsafeAddrOfPinnedArrayElement(bytes, 1);
        Step(Tensor.Of(odd, 2, DType.Float32), grad.View(2));
        Show("odd address", () => BitConverter.ToSingle(bytes, 5) == -2 ? "-2" : "wrong");

        Show("no dtype", () => Tensor.Of(new char[1]));
        Show("null address", () => Tensor.Of(0, 1, DType.Float32));
        float nan = BitConverter.Int32BitsToSingle(0x7F800001);
        float[] reals = [1.00390625f, 1.01171875f, float.MaxValue, nan];
        Show("bfloat16", () => string.Join(" ", reals.Select(it => $"{((BFloat16)it).Bits:x}")));
    }

    private static void Arguments()
    {
        Tensor x = Tensor.Of(new float[1]), y = Tensor.Of(new float[1]);
        Show("null tensor", () => Operators.MultiSgdUpdate([x, null!], [y, y], 1, 0));
        Show("null entries", () => Operators.MultiSgdUpdate([x], [y], null, 0));
        Show("one of two", () => Operators.MultiSgdUpdate([x], [y], [1, 2], 0));
        Show("empty tuple", () => Operators.Adamw([], [], [], [], 1, betas: []));

        var text = Echo.Tensor.Of(new byte[1024]);
        Show("null string", () => Echo.Operators.Defaults(text, label: null!));
        Show("nul", () => Echo.Operators.Defaults(text, label: "a\0b"));
        Show("surrogate", () => Echo.Operators.Defaults(text, label: "a\ud800"));
        Show("null row", () => Echo.Operators.Defaults(text, rows: [[1], null!]));
        Show("no member", () => Echo.Operators.Defaults(text, colour: (Echo.DefaultsColour)3));

        long[] sizes = new long[2];
        Edges.Tensor[] list = [Edges.Tensor.Of(sizes)];
        string Sizes() => FormattableString.Invariant($"[{sizes[0]}, {sizes[1]}]");
        Edges.Operators.Lengths(list);
        Show("left out", Sizes);
        Edges.Operators.Lengths(list, Edges.PerEntry<float>.None, null);
        Show("none", Sizes);
        Edges.Operators.Lengths(list, [5], new double[0]);
        Show("given", Sizes);

        float[] touched = [0];
        Show("failure", () => Edges.Operators.GiveUp(Edges.Tensor.Of(touched)));
        Show("after failure", () => Text(touched));
        Show("no implementation", Edges.Operators.Unwritten);

        (Library.NumThreads, Library.InstructionSet) = (3, "baseline");
        Show("settings", () => $"{Library.NumThreads} {Library.InstructionSet}");
        Show("bad setting", () => Library.NumThreads = -1);
    }

    private static void Threads()
    {
        async Task<int> OwnMessages(int id)
        {
            int count = 0;
            for (int round = 0; round < 50; round++)
            {
                await Task.Yield();
                try
                {
                    Step(Tensor.Of(new float[1]), Tensor.Of(new float[1]), -id);
                }
                catch (ArgumentException error)
                {
                    count += error.Message.Contains($" is -{id}.0,") ? 1 : 0;
                }
            }

            return count;
        }

        int[] counts = Task.WhenAll(Enumerable.Range(1, 64).Select(OwnMessages)).Result;
        Show("own messages", () => counts.Sum());
    }

    /// <summary>An array that is not pinned would be moved by the collection.</summary>
    private static void DuringACall()
    {
        int[] flags = GC.AllocateArray<int>(2, pinned: true);
        float[] data = [0, 0, 0];
        var ends = Edges.Tensor.Of(data).Strided([2], [2]);
        var call = Task.Run(() => Edges.Operators.Hold(Edges.Tensor.Of(flags), [ends]));
        SpinWait.SpinUntil(() => Volatile.Read(ref flags[0]) != 0 || call.IsCompleted);
        GC.Collect(2, GCCollectionMode.Aggressive, blocking: true, compacting: true);
        data[1] = 5;
        Volatile.Write(ref flags[1], 1);
        call.Wait();
        Show("collected meanwhile", () => Text(data));

        WeakReference[] arrays = [Used(1), Used(-1)];
        GC.Collect();
        Show("still pinned", () => arrays.Count(array => array.IsAlive));
    }

    private static WeakReference Used(float lr)
    {
        float[] array = [0];
        Show("used", () => Step(Tensor.Of(array), Tensor.Of(new float[1]), lr));
        return new WeakReference(array);
    }
}
