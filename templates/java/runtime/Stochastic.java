/**
 * Has each element of a call round up or down at random, without bias.
 *
 * <p>The same seed and step give the same random bits. The bits of both are read as unsigned.
 *
 * @param step Give each call on a tensor another.
 * @param seed Picks one of many sequences of random bits.
 */
public record Stochastic(long step, long seed) {
  /**
   * With the seed 0.
   *
   * @param step Give each call on a tensor another.
   */
  public Stochastic(long step) {
    this(step, 0);
  }
}
