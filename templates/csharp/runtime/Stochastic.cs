/// <summary>Has each element of a call round up or down at random, without bias.</summary>
/// <remarks>The same seed and step give the same random bits.</remarks>
/// <param name="Step">Give each call on a tensor another.</param>
/// <param name="Seed">Picks one of many sequences of random bits.</param>
public readonly record struct Stochastic(ulong Step, ulong Seed = 0);
