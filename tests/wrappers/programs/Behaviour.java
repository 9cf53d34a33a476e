import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import optimops.*;

/** Prints the outcomes that test_behaviour.py expects. */
final class Behaviour {
  public static void main(String[] args) {
    views();
    buffers();
    readOnlyOverlaps();
    arguments();
    threads();
    duringACall(1);
    duringACall(31);
    duringACall(1000);
    duringACall(10_000);
    Program.value("helpers are daemons", () -> Thread.getAllStackTraces().keySet().stream()
        .filter(it -> it.getName().equals("edges")).map(Thread::isDaemon).distinct().toList());
  }

  private static void show(String title, Program.Action action) {
    Program.show(title, action);
  }

  private static void step(Tensor weight, Tensor grad, float lr) {
    Operators.multiSgdUpdate(List.of(weight), List.of(grad), PerEntry.all(lr), PerEntry.all(0f));
  }

  private static long[] of(long... values) {
    return values;
  }

  private static void views() {
    float[] w = {0, 0, 0, 0, 0};
    float[] g = {1, 2, 3, 4, 5};
    Tensor five = Tensor.of(w);
    Tensor grad = Tensor.of(g);
    show("too large", () -> five.view(2, 3));
    show("product overflows", () -> five.view(1L << 32, 1L << 32));
    show("negative size", () -> five.view(-1, -1));
    show("scalar of nothing", () -> Tensor.of(new float[0]).view());
    Program.value("empty", () -> five.view(Long.MAX_VALUE, 0).shape()[0]);
    show("before the start", () -> five.strided(of(2), of(-1), 0));
    show("past the end", () -> five.strided(of(3), of(2), 1));
    show("reach overflows", () -> five.strided(of(5), of(1L << 62), 0));
    show("least stride", () -> five.strided(of(3), of(Long.MIN_VALUE), 4));
    show("negative offset", () -> five.strided(of(), of(), -1));
    show("too few strides", () -> five.strided(of(1, 1), of(1), 0));
    Program.value("shape is copied", () -> {
      long[] shape = {5};
      Tensor view = five.view(shape);
      shape[0] = view.shape()[0] = 500;
      return view.shape()[0];
    });

    Tensor readOnly = Tensor.of(FloatBuffer.wrap(w).asReadOnlyBuffer());
    show("overlap", () -> step(five.view(3), five.strided(of(3), of(1), 2), 1));
    show("read-only overlap", () -> step(five, readOnly, 1));
    show("read-only weight", () -> step(readOnly, grad, 1));
    show("bound", () -> step(five, grad, -0.5f));
    show("dtype", () -> step(Tensor.of(new int[5]), grad, 1));
    Program.value("block bytes", () -> String.join(" ",
        Stream.of(0, 1, 32, 33).map(it -> "" + Tensor.block8Bytes(it)).toList()));
    show("blocks to nearest", () -> Operators.encodeBlock8(five, Tensor.of(new byte[33], DType.INT8)));
    Program.value("after refusals", () -> Arrays.toString(w));
    Tensor middle = Tensor.of(FloatBuffer.wrap(g, 1, 3).asReadOnlyBuffer());
    step(five.strided(of(3), of(-2), 4), middle, 1);
    Program.value("reversed", () -> Arrays.toString(w));
    step(five.view(2), five.strided(of(2), of(0), 4), 1);
    Program.value("one buffer", () -> Arrays.toString(w));
  }

  private static void buffers() {
    Tensor one = Tensor.of(new float[] {1});
    var direct = ByteBuffer.allocateDirect(8).order(ByteOrder.nativeOrder());
    step(Tensor.of(direct.position(4), DType.FLOAT32), one, 1);
    Program.value("direct buffer", () -> direct.getFloat(0) + " " + direct.getFloat(4));
    var odd = ByteBuffer.allocateDirect(5).order(ByteOrder.nativeOrder());
    var oddOnHeap = ByteBuffer.allocate(5).order(ByteOrder.nativeOrder()).putFloat(1, 2);
    Tensor two = Tensor.of(oddOnHeap.position(1), DType.FLOAT32);
    step(Tensor.of(odd.position(1), DType.FLOAT32), two, 1);
    Program.value("odd address", () -> (int) odd.getFloat(1));
    show("byte-swapped", () -> Tensor.of(ByteBuffer.allocateDirect(4), DType.FLOAT32));
    show("wrong width", () -> Tensor.of(new short[2], DType.FLOAT32));

    Arena arena = Arena.ofConfined();
    Tensor confined = Tensor.of(arena.allocate(JAVA_FLOAT), DType.FLOAT32);
    CompletableFuture.runAsync(() -> show("other thread", () -> step(confined, one, 1))).join();
    show("own thread", () -> step(confined, one, 1));
    arena.close();
    show("closed", () -> step(confined, one, 1));
  }

  private record Piece(int array, int start, int end) {
    static Piece random(Random random, int length) {
      int start = random.nextInt(24 - length + 1);
      return new Piece(random.nextInt(3), start, start + length);
    }

    boolean overlaps(Piece other) {
      return array == other.array && Math.max(start, other.start) < Math.min(end, other.end);
    }

    FloatBuffer in(float[][] arrays) {
      return FloatBuffer.wrap(arrays[array], start, end - start);
    }
  }

  /** Random pieces of three arrays. A call is refused just if a weight overlaps another piece. */
  private static void readOnlyOverlaps() {
    var random = new Random(1);
    int[] outcomes = new int[2];
    int wrong = 0;
    for (int round = 0; round < 3000; round++) {
      float[][] arrays = new float[3][24];
      Arrays.stream(arrays).forEach(array -> Arrays.fill(array, 1));
      float[][] expected = Arrays.stream(arrays).map(float[]::clone).toArray(float[][]::new);
      int[] lengths = random.ints(random.nextInt(1, 4), 0, 12).toArray();
      var weights = Arrays.stream(lengths).mapToObj(it -> Piece.random(random, it)).toList();
      var grads = Arrays.stream(lengths).mapToObj(it -> Piece.random(random, it)).toList();
      boolean overlaps = weights.stream().anyMatch(weight -> Stream.of(weights, grads)
          .flatMap(List::stream).anyMatch(other -> other != weight && other.overlaps(weight)));
      if (!overlaps) {
        weights.forEach(it -> Arrays.fill(expected[it.array], it.start, it.end, -1));
      }
      boolean refused = false;
      try {
        Operators.multiSgdUpdate(
            weights.stream().map(it -> Tensor.of(it.in(arrays))).toList(),
            grads.stream().map(it -> Tensor.of(it.in(arrays).asReadOnlyBuffer())).toList(),
            PerEntry.all(2f), PerEntry.all(0f));
      } catch (IllegalArgumentException error) {
        refused = error.getMessage().contains("overlaps");
      }
      outcomes[refused ? 1 : 0]++;
      wrong += refused == overlaps && Arrays.deepEquals(arrays, expected) ? 0 : 1;
    }
    String result = wrong + " wrong, both outcomes " + (Math.min(outcomes[0], outcomes[1]) > 500);
    Program.value("read-only pieces", () -> result);
  }

  private static void arguments() {
    List<Tensor> x = List.of(Tensor.of(new float[1]));
    List<Tensor> y = List.of(Tensor.of(new float[1]));
    List<Tensor> no = List.of();
    PerEntry<Float> zero = PerEntry.all(0f);
    show("null tensor",
        () -> Operators.multiSgdUpdate(Arrays.asList(x.get(0), null), y, zero, zero));
    show("null entries", () -> Operators.multiSgdUpdate(x, y, PerEntry.of((float[]) null), zero));
    show("one of two", () -> Operators.multiSgdUpdate(x, y, PerEntry.of(new float[2]), zero));
    show("empty tuple",
        () -> Operators.adamw(no, no, no, no, PerEntry.all(1L), new AdamwOptions().betas()));
    show("null list", () -> Operators.multiSgdUpdate(null, y, zero, zero));
    show("null options", () -> Operators.multiSgdUpdate(x, y, zero, zero, null));

    defaults("null string", new echo.DefaultsOptions().label(null));
    defaults("nul", new echo.DefaultsOptions().label("a\0b"));
    defaults("surrogate", new echo.DefaultsOptions().label("a\ud800"));
    defaults("null row", new echo.DefaultsOptions().rows(new int[][] {{1}, null}));
    defaults("above uint32", new echo.DefaultsOptions().u32(1L << 32));
    defaults("below uint32", new echo.DefaultsOptions().u32(-1));

    lengths("left out", new edges.LengthsOptions());
    lengths("none", new edges.LengthsOptions().rates(null).limits(null));
    lengths("given", new edges.LengthsOptions().rates(new float[] {5}).limits());

    float[] touched = {0};
    show("failure", () -> edges.Operators.giveUp(edges.Tensor.of(touched)));
    Program.value("after failure", () -> Arrays.toString(touched));
    show("no implementation", edges.Operators::unwritten);

    Library.setNumThreads(3);
    Library.setInstructionSet("baseline");
    Program.value("settings", () -> Library.getNumThreads() + " " + Library.getInstructionSet());
    show("bad setting", () -> Library.setNumThreads(-1));
  }

  private static void defaults(String title, echo.DefaultsOptions options) {
    var text = echo.Tensor.of(new byte[1024], echo.DType.UINT8);
    show(title, () -> echo.Operators.defaults(text, options));
  }

  private static void lengths(String title, edges.LengthsOptions options) {
    long[] sizes = new long[2];
    edges.Operators.lengths(List.of(edges.Tensor.of(sizes)), options);
    Program.value(title, () -> Arrays.toString(sizes));
  }

  /** Half of the threads are virtual, and leave their carriers between calls. */
  private static void threads() {
    var count = new AtomicInteger();
    try (var virtual = Executors.newVirtualThreadPerTaskExecutor();
        var platform = Executors.newFixedThreadPool(8)) {
      for (int next = 1; next <= 64; next++) {
        int id = next;
        (id % 2 == 0 ? virtual : platform).execute(() -> {
          for (int round = 0; round < 50; round++) {
            Thread.yield();
            try {
              step(Tensor.of(new float[1]), Tensor.of(new float[1]), -id);
            } catch (IllegalArgumentException error) {
              count.addAndGet(error.getMessage().contains(" is -" + id + ".0,") ? 1 : 0);
            }
          }
        });
      }
    }
    Program.value("own messages", count::get);
  }

  /** While C waits, tries to close its arenas, and writes between its elements on the heap. */
  private static void duringACall(int count) {
    MemorySegment flags = Arena.global().allocate(JAVA_INT, 2);
    List<Arena> arenas = Stream.generate(Arena::ofShared).limit(count).toList();
    float[] data = {0, 0, 0};
    var vectors = new ArrayList<>(List.of(edges.Tensor.of(data).strided(of(2), of(2), 0)));
    for (Arena arena : arenas) {
      vectors.add(edges.Tensor.of(arena.allocate(JAVA_FLOAT), edges.DType.FLOAT32));
    }
    var call = CompletableFuture.runAsync(
        () -> edges.Operators.hold(edges.Tensor.of(flags, edges.DType.INT32), vectors),
        task -> new Thread(null, task, "small stack", 160 * 1024).start());
    while ((int) JAVA_INT.varHandle().getVolatile(flags, 0L) == 0 && !call.isDone()) {
      Thread.onSpinWait();
    }
    long closed = arenas.stream().filter(Behaviour::closes).count();
    data[1] = 5;
    JAVA_INT.varHandle().setVolatile(flags, 4L, 1);
    call.join();
    Program.value(count + " arenas", () -> closed + " closed, " + Arrays.toString(data) + ", then "
        + closes(arenas.getLast()));
  }

  private static boolean closes(Arena arena) {
    try {
      arena.close();
      return true;
    } catch (IllegalStateException inUse) {
      return false;
    }
  }
}
