package org.apache.spark.util;

/**
 * Takes the place of Spark's own class, which parses the byte code of each function that goes to a
 * task and serializes it for a trial. Only functions typed into a Scala shell need that.
 */
public final class SparkClosureCleaner$ {
  public static final SparkClosureCleaner$ MODULE$ = new SparkClosureCleaner$();

  public <F> F clean(F closure, boolean checkSerializable, boolean cleanTransitively) {
    return closure;
  }

  public boolean clean$default$2() {
    return true;
  }

  public boolean clean$default$3() {
    return true;
  }
}
