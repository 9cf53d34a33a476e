import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import optimops.Operators;
import optimops.PerEntry;
import optimops.Tensor;

/**
 * Times SGD steps on small heap tensors, whose gradients are read-only. Each argument is a number
 * of gradients, and gets a line with its best time in seconds.
 */
final class ReadOnly {
  private static final int ELEMENTS = 8;
  private static final int MOST_ROUNDS = 40;
  private static final long PATIENCE_NANOS = 5_000_000_000L;

  public static void main(String[] args) {
    List<Runnable> steps = Arrays.stream(args).map(it -> step(Integer.parseInt(it))).toList();
    long[] best = new long[steps.size()];
    Arrays.fill(best, Long.MAX_VALUE);
    long deadline = System.nanoTime() + PATIENCE_NANOS;
    for (int round = 0; round < MOST_ROUNDS && System.nanoTime() - deadline < 0; round++) {
      for (int index = 0; index < best.length; index++) {
        long start = System.nanoTime();
        steps.get(index).run();
        best[index] = Math.min(best[index], System.nanoTime() - start);
      }
    }
    Arrays.stream(best).forEach(nanos -> System.out.println(nanos / 1e9));
  }

  private static Runnable step(int count) {
    List<Tensor> weights = new ArrayList<>();
    List<Tensor> grads = new ArrayList<>();
    for (int entry = 0; entry < count; entry++) {
      weights.add(Tensor.of(new float[ELEMENTS]));
      grads.add(Tensor.of(FloatBuffer.allocate(ELEMENTS).asReadOnlyBuffer()));
    }
    return () -> Operators.multiSgdUpdate(weights, grads, PerEntry.all(0.1f), PerEntry.all(0f));
  }
}
