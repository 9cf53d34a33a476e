import java.lang.foreign.MemorySegment;
import java.lang.foreign.SegmentAllocator;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.function.Consumer;

/**
 * Native copies of a call's tensors that lie on the Java heap.
 *
 * <p>Tensors that overlap share one copy, so that the C library sees the overlap and judges it.
 */
final class HeapCopies {
  private record Loan(Tensor tensor, MemorySegment span, boolean isWritten, MemorySegment struct) {
    /** On the heap, an address is the offset in the array. */
    long start() {
      return span.address();
    }

    long end() {
      return start() + span.byteSize();
    }

    Object array() {
      return span.heapBase().orElseThrow();
    }
  }

  private final List<Loan> loans = new ArrayList<>();
  private final List<Runnable> writeBacks = new ArrayList<>();

  void add(Tensor tensor, boolean isWritten, MemorySegment struct) {
    loans.add(new Loan(tensor, tensor.span, isWritten, struct));
  }

  void copyIn(SegmentAllocator allocator) {
    for (List<Loan> group : byArray()) {
      group.sort(Comparator.comparingLong(Loan::start));
      for (int first = 0, next = 0; first < group.size(); first = next) {
        long end = group.get(next++).end();
        while (next < group.size() && group.get(next).start() < end) {
          end = Math.max(end, group.get(next++).end());
        }
        copyIn(allocator, group.subList(first, next), end);
      }
    }
  }

  void copyBack() {
    writeBacks.forEach(Runnable::run);
  }

  private void copyIn(SegmentAllocator allocator, List<Loan> overlapping, long end) {
    long start = overlapping.getFirst().start() & -Long.BYTES; // Each keeps its alignment.
    MemorySegment shared = allocator.allocate(end - start, Long.BYTES);
    for (Loan loan : overlapping) {
      MemorySegment copy = shared.asSlice(loan.start() - start, loan.span.byteSize());
      Structs.TENSOR.setData(loan.struct, copy.copyFrom(loan.span).address());
      if (loan.isWritten) {
        int byteSize = loan.tensor.dtype().byteSize();
        writeBacks.add(() -> loan.tensor.layout.copy(copy, loan.span, byteSize));
      }
    }
  }

  /** In the order of the arguments, so that the library walks through the copies in order. */
  private Collection<List<Loan>> byArray() {
    Map<MemorySegment, Object> hidden = hiddenArrays();
    Map<Object, List<Loan>> groups = new LinkedHashMap<>(); // An array equals only itself.
    for (Loan loan : loans) {
      MemorySegment span = loan.span;
      Object array = span.heapBase().orElseGet(() -> hidden.getOrDefault(span, span));
      groups.computeIfAbsent(array, _ -> new ArrayList<>()).add(loan);
    }
    return groups.values();
  }

  /**
   * A read-only segment hides its array, which matters only if a written one overlaps it. Then one
   * of the two starts inside the other, and segments are equal if they start at the same place. So
   * each looks up its own places at the offsets where the other kind start: usually one, and never
   * more than it has bytes to copy.
   *
   * @return The array of each read-only span that a written one overlaps.
   */
  private Map<MemorySegment, Object> hiddenArrays() {
    List<Loan> hidden = loans.stream().filter(it -> it.span.heapBase().isEmpty()).toList();
    if (hidden.isEmpty()) {
      return Map.of();
    }
    List<Loan> written = loans.stream().filter(Loan::isWritten).toList();
    Starts hiddenStarts = new Starts(hidden);
    Starts writtenStarts = new Starts(written);
    Map<MemorySegment, Object> arrays = new HashMap<>();
    for (Loan loan : written) {
      hiddenStarts.forEachInside(loan, other -> arrays.put(other.span, loan.array()));
    }
    for (Loan loan : hidden) {
      writtenStarts.forEachInside(loan, other -> arrays.put(loan.span, other.array()));
    }
    return arrays;
  }

  /** Loans by where they start. One stands for all that start at the same place. */
  private static final class Starts {
    private final Map<MemorySegment, Loan> byPlace = new HashMap<>();
    private final NavigableSet<Long> offsets = new TreeSet<>();

    Starts(List<Loan> loans) {
      for (Loan loan : loans) {
        byPlace.put(loan.span, loan);
        offsets.add(loan.start());
      }
    }

    void forEachInside(Loan outer, Consumer<Loan> action) {
      for (long offset : offsets.subSet(outer.start(), outer.end())) {
        Loan inner = byPlace.get(outer.span.asSlice(offset - outer.start()));
        if (inner != null) {
          action.accept(inner);
        }
      }
    }
  }
}
